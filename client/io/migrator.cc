#include "client/io/migrator.h"

#include <algorithm>
#include <unordered_set>

#include "common/base/format.h"
#include "common/base/log.h"

namespace farheap::client {
namespace {

using MigrationReason = Extent::MigrationReason;
using std::chrono::milliseconds;

// These keep most buffers, and most of each Poll, for the program's own pages.
constexpr size_t kFetchPages = 32;
constexpr size_t kMostOpenFetches = 4;
constexpr size_t kMostMovingPages = 128;
constexpr size_t kSlotsPerPoll = 4096;

constexpr size_t kRoomWorthUnspilling = 128;
// Most broken connections are back by then, with nothing to repair.
constexpr Duration kSettle = milliseconds(200);
constexpr Duration kRest = milliseconds(10);
constexpr Duration kRestWhenBlocked = milliseconds(250);
constexpr Duration kQuiet = milliseconds(1000);

}  // namespace

void Migrator::OnHealthChanged() {
  directory_.needs_survey = true;
  cut_short_ = true;
  // Not put off again while it is pending, or a flapping server would stop all repair.
  if (const Time now = directory_.clock(); rest_until_ <= now) rest_until_ = now + kSettle;
}

bool Migrator::CanUnspill() const {
  const size_t spilled = directory_.backlog.spilled_pages();
  // Pages that left a draining server for the file must not come back with less redundancy.
  return spilled > 0 && directory_.extents.available() >= std::min(spilled, kRoomWorthUnspilling) &&
         (directory_.extents.width() == directory_.redundancy.pieces() ||
          std::ranges::none_of(servers_, &RemoteServer::draining));
}

size_t Migrator::ToleratedExtents() const {
  return 8 + directory_.extents.stored_pages() / directory_.extents.extent_pages() / 2;
}

Time Migrator::CauseAt() const {
  if (directory_.needs_survey || CanUnspill()) return {};
  const size_t surplus = directory_.extents.SurplusExtents();
  if (surplus == 0) return Time::max();
  return surplus > ToleratedExtents() ? Time() : last_put_ + kQuiet;
}

Time Migrator::deadline(Time now) const {
  if (!in_pass_) return std::max(rest_until_, CauseAt());
  if (!arrival_ && reader_.has_moves()) return now;
  // A pass mostly waits for transfers, which wake the store. Nothing wakes it when buffers become free.
  return CanSweep() && open_fetches_ == 0 && !starved_of_cells_ ? now : now + kRest;
}

void Migrator::Work(Time now) {
  if (!in_pass_ && !Plan(now)) return;
  PlaceArrivals();
  if (CanSweep()) Sweep();
  const bool swept = cut_short_ || cursor_ >= directory_.slots.limit();
  if (swept && open_fetches_ == 0 && writer_.moving_pages() == 0) EndPass(now);
}

bool Migrator::Plan(Time now) {
  directory_.needs_survey = false;
  WarnIfTooFewServers();
  // A pass costs a sweep of all slots and needs room for what it moves, so it takes a fixed share.
  const size_t most =
      std::max<size_t>(4, directory_.extents.stored_pages() / directory_.extents.extent_pages() / 16);
  size_t marked = PlanRescue(most);
  unspilling_ = CanUnspill();
  if (marked == 0 && directory_.extents.Exhausted()) marked = PlanRepairInPlace();
  if (marked == 0 && !unspilling_) marked = PlanCompaction(most, now);
  if (marked == 0 && !unspilling_) {
    rest_until_ = now + kRestWhenBlocked;
    return false;
  }
  directory_.extents.Reoffer();
  in_pass_ = true;
  cut_short_ = false;
  cursor_ = 0;
  return true;
}

size_t Migrator::PlanRescue(size_t most) {
  const ExtentAllocator& extents = directory_.extents;
  std::vector<std::pair<Extent*, MigrationReason>> urgent;
  std::unordered_set<const RemoteServer*> blocked;
  for (const auto& extent : extents.extents()) {
    if (!extent || extent->stored == 0) continue;
    const size_t pieces = Count(extent->reachable);
    const PieceSet draining = extent->Where([](const RemoteServer& server) { return server.draining(); });
    const bool degraded = pieces < extents.width() || extent->tainted;
    if (pieces < directory_.redundancy.data || (draining == 0 && !degraded)) continue;
    // No move may leave a page with fewer pieces than it has.
    const bool fits = extents.width() >= pieces && !extents.Exhausted();
    if (fits || (draining != 0 && directory_.backlog.CanSpill())) {
      urgent.emplace_back(extent.get(), draining != 0 ? MigrationReason::kDrain : MigrationReason::kRepair);
      continue;
    }
    ForEachBit(draining, [&](size_t piece) { blocked.insert(extent->pieces[piece].server); });
    // Free space can appear without a call of OnHealthChanged, so look again later.
    if (extents.width() >= pieces || directory_.backlog.file() != nullptr) directory_.needs_survey = true;
  }
  for (const auto& server : servers_) {
    if (server->up()) server->ReportStuck(blocked.contains(server.get()));
  }
  // Extents with the fewest pieces go first.
  std::ranges::sort(urgent, {}, [](const auto& each) { return Count(each.first->reachable); });
  urgent.resize(std::min(urgent.size(), most));
  for (const auto& [extent, migration] : urgent) extent->migration = migration;
  return urgent.size();
}

size_t Migrator::PlanRepairInPlace() {
  const size_t width = directory_.extents.width();
  if (directory_.backlog.held_pages() > 0) return 0;
  for (const auto& extent : directory_.extents.extents()) {
    if (!extent || extent->stored == 0) continue;
    if (const size_t pieces = Count(extent->reachable);
        pieces < directory_.redundancy.data || pieces >= width)
      continue;
    const size_t with_room = std::count_if(servers_.begin(), servers_.end(), [&](const auto& server) {
      return server->lending() &&
             (server->FreeBytes() > 0 || server->spare_slabs() > 0 || extent->On(*server) != 0);
    });
    if (with_room < width) continue;
    extent->migration = MigrationReason::kRepairInPlace;
    return 1;
  }
  return 0;
}

void Migrator::WarnIfTooFewServers() {
  const size_t width = directory_.extents.width();
  if (width == directory_.redundancy.pieces() || std::exchange(warned_too_few_, true)) return;
  Log(Format(
      "too few memory servers are in service for --redundancy {}, so pages are stored with less; bring "
      "one back or add one, and they are repaired",
      directory_.redundancy.ToString()));
}

size_t Migrator::PlanCompaction(size_t most, Time now) {
  const size_t surplus = directory_.extents.SurplusExtents();
  if (surplus <= (now >= last_put_ + kQuiet ? 0 : ToleratedExtents())) return 0;
  std::vector<Extent*> sparse;
  for (const auto& extent : directory_.extents.extents()) {
    if (!extent || !extent->offered) continue;
    // An extent stays if its pages would get fewer pieces elsewhere.
    if (extent->stored == 0 || Count(extent->present) <= directory_.extents.width())
      sparse.push_back(extent.get());
  }
  std::sort(sparse.begin(), sparse.end(), [](Extent* a, Extent* b) { return a->stored < b->stored; });
  sparse.resize(std::min({sparse.size(), surplus, most}));
  for (Extent* extent : sparse) {
    extent->migration = MigrationReason::kCompact;
    directory_.extents.NoteUnwanted(*extent);
  }
  return sparse.size();
}

MigrationReason Migrator::ReasonToMove(Location location) {
  return location.kind() == Location::Kind::kRemote ? directory_.extents.ExtentOf(location).migration
                                                    : MigrationReason::kNone;
}

bool Migrator::Wanted(Location location) {
  return location.kind() == Location::Kind::kSpilled ? unspilling_
                                                     : ReasonToMove(location) != MigrationReason::kNone;
}

bool Migrator::CanSweep() const {
  return !cut_short_ && cursor_ < directory_.slots.limit() && open_fetches_ < kMostOpenFetches;
}

void Migrator::Sweep() {
  std::array<Slot, kFetchPages> slots{};
  size_t found = 0;
  uint32_t next = cursor_;
  const uint32_t end = std::min<uint32_t>(directory_.slots.limit(), cursor_ + kSlotsPerPoll);
  for (; next < end && found < slots.size(); ++next) {
    if (Wanted(directory_.slots[Slot{next}].location)) slots[found++] = Slot{next};
  }
  starved_of_cells_ = found > 0 && !reader_.Start({slots.data(), found}, 0, Reader::Purpose::kMove);
  if (starved_of_cells_) return;
  if (found > 0) ++open_fetches_;
  cursor_ = next;
}

bool Migrator::Place(Slot slot, PageBytes page) {
  const SlotTable::Entry& entry = directory_.slots[slot];
  // The fetch itself holds one reference.
  if (cut_short_ || entry.references == 1 || !Wanted(entry.location)) return true;
  const MigrationReason migration = ReasonToMove(entry.location);
  const size_t pieces =
      migration == MigrationReason::kNone ? 0 : Count(directory_.extents.ExtentOf(entry.location).reachable);
  if (migration == MigrationReason::kRepairInPlace) {
    directory_.Relocate(slot, directory_.backlog.Hold(slot, page));
    ++directory_.pages_repaired;
  } else if (directory_.extents.width() >= pieces && !directory_.extents.Exhausted()) {
    if (writer_.write_credits() == 0 || writer_.moving_pages() >= kMostMovingPages) return false;
    writer_.Move(slot, page, migration == MigrationReason::kRepair);
  } else if (migration == MigrationReason::kDrain && directory_.backlog.CanSpill()) {
    if (directory_.backlog.spill_credits() == 0) return false;
    directory_.Relocate(slot, directory_.backlog.Hold(slot, page));
    directory_.backlog.SpillNow(directory_.slots[slot].location);
  } else {
    cut_short_ = true;
  }
  return true;
}

void Migrator::PlaceArrivals() {
  while (true) {
    if (!arrival_) {
      Arrival arrival;
      if (reader_.CollectMoves({&arrival, 1}) == 0) return;
      arrival_ = arrival;
      next_page_ = 0;
    }
    for (; next_page_ < arrival_->bytes.size() / kPageSize; ++next_page_) {
      if (arrival_->IsLost(next_page_)) continue;
      const PageBytes page = arrival_->bytes.subspan(next_page_ * kPageSize).first<kPageSize>();
      if (!Place(reader_.SlotOf(*arrival_, next_page_), page)) return;
    }
    reader_.Recycle(arrival_->buffer);
    arrival_.reset();
    --open_fetches_;
  }
}

void Migrator::EndPass(Time now) {
  for (const auto& extent : directory_.extents.extents()) {
    if (!extent) continue;
    if (extent->migration != MigrationReason::kNone && !cut_short_) extent->tainted = false;
    extent->migration = MigrationReason::kNone;
  }
  directory_.extents.Reoffer();
  in_pass_ = false;
  directory_.needs_survey = true;
  rest_until_ = std::max(rest_until_, now + (cut_short_ ? kRestWhenBlocked : kRest));
}

}  // namespace farheap::client
