#include "client/io/migrator.h"

#include <algorithm>
#include <unordered_set>

#include "common/base/log.h"

namespace farheap::client {
namespace {

using Errand = Extent::Errand;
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

void Mover::OnHealthChanged() {
  ledger_.needs_survey = true;
  cut_short_ = true;
  // Not put off again while it is pending, or a flapping server would stop all repair.
  if (const Time now = Clock::now(); rest_until_ <= now) rest_until_ = now + kSettle;
}

bool Mover::CanUnspill() const {
  const size_t spilled = ledger_.overflow.spilled_pages();
  // Pages that left a draining server for the file must not come back with less redundancy.
  return spilled > 0 && ledger_.space.available() >= std::min(spilled, kRoomWorthUnspilling) &&
         (ledger_.space.width() == ledger_.redundancy.pieces() ||
          std::none_of(servers_.begin(), servers_.end(),
                       [](const auto& server) { return server->draining(); }));
}

size_t Mover::ToleratedExtents() const {
  return 8 + ledger_.space.stored_pages() / ledger_.space.extent_pages() / 2;
}

Time Mover::CauseAt() const {
  if (ledger_.needs_survey || CanUnspill()) return {};
  const size_t surplus = ledger_.space.SurplusExtents();
  if (surplus == 0) return Time::max();
  return surplus > ToleratedExtents() ? Time() : last_put_ + kQuiet;
}

Time Mover::deadline(Time now) const {
  if (!in_pass_) return std::max(rest_until_, CauseAt());
  if (!arrival_ && reader_.has_moves()) return now;
  // A pass mostly waits for transfers, which wake the store. Buffers and room come back without a sound.
  return CanSweep() && open_fetches_ == 0 && !starved_of_cells_ ? now : now + kRest;
}

void Mover::Work(Time now) {
  if (!in_pass_ && !Plan(now)) return;
  PlaceArrivals();
  if (CanSweep()) Sweep();
  const bool swept = cut_short_ || cursor_ >= ledger_.slots.limit();
  if (swept && open_fetches_ == 0 && writer_.moving_pages() == 0) EndPass(now);
}

bool Mover::Plan(Time now) {
  ledger_.needs_survey = false;
  WarnIfTooFewServers();
  // A pass costs a sweep of all slots and needs room for what it moves, so it takes a fixed share.
  const size_t most = std::max<size_t>(4, ledger_.space.stored_pages() / ledger_.space.extent_pages() / 16);
  size_t marked = PlanRescue(most);
  unspilling_ = CanUnspill();
  if (marked == 0 && ledger_.space.Exhausted()) marked = PlanRepairInPlace();
  if (marked == 0 && !unspilling_) marked = PlanCompaction(most, now);
  if (marked == 0 && !unspilling_) {
    rest_until_ = now + kRestWhenBlocked;
    return false;
  }
  ledger_.space.Reoffer();
  in_pass_ = true;
  cut_short_ = false;
  cursor_ = 0;
  return true;
}

size_t Mover::PlanRescue(size_t most) {
  const Space& space = ledger_.space;
  std::vector<std::pair<Extent*, Errand>> needy;
  std::unordered_set<const Server*> blocked;
  for (const auto& extent : space.extents()) {
    if (!extent || extent->stored == 0) continue;
    const size_t pieces = Count(extent->reachable);
    const PieceSet draining = extent->Where([](const Server& server) { return server.draining(); });
    const bool degraded = pieces < space.width() || extent->tainted;
    if (pieces < ledger_.redundancy.data || (draining == 0 && !degraded)) continue;
    // No move may leave a page with fewer pieces than it has.
    const bool fits = space.width() >= pieces && !space.Exhausted();
    if (fits || (draining != 0 && ledger_.overflow.CanSpill())) {
      needy.emplace_back(extent.get(), draining != 0 ? Errand::kDrain : Errand::kRepair);
      continue;
    }
    ForEachBit(draining, [&](size_t piece) { blocked.insert(extent->pieces[piece].server); });
    // Room, unlike a server, can appear with no change in health.
    if (space.width() >= pieces || ledger_.overflow.file() != nullptr) ledger_.needs_survey = true;
  }
  for (const auto& server : servers_) {
    if (server->up()) server->ReportStuck(blocked.contains(server.get()));
  }
  // Those nearest to loss go first.
  std::stable_sort(needy.begin(), needy.end(), [](const auto& a, const auto& b) {
    return Count(a.first->reachable) < Count(b.first->reachable);
  });
  needy.resize(std::min(needy.size(), most));
  for (const auto& [extent, errand] : needy) extent->errand = errand;
  return needy.size();
}

size_t Mover::PlanRepairInPlace() {
  const size_t width = ledger_.space.width();
  if (ledger_.overflow.held_pages() > 0) return 0;
  for (const auto& extent : ledger_.space.extents()) {
    if (!extent || extent->stored == 0) continue;
    if (const size_t pieces = Count(extent->reachable); pieces < ledger_.redundancy.data || pieces >= width)
      continue;
    const size_t with_room = std::count_if(servers_.begin(), servers_.end(), [&](const auto& server) {
      return server->lending() &&
             (server->FreeBytes() > 0 || server->spare_slabs() > 0 || extent->On(*server) != 0);
    });
    if (with_room < width) continue;
    extent->errand = Errand::kRepairInPlace;
    return 1;
  }
  return 0;
}

void Mover::WarnIfTooFewServers() {
  const size_t width = ledger_.space.width();
  if (width == ledger_.redundancy.pieces() || std::exchange(warned_too_few_, true)) return;
  Log("too few memory servers are in service for --redundancy " + ledger_.redundancy.ToString() +
      ", so pages are stored with less; bring one back or add one, and they are repaired");
}

size_t Mover::PlanCompaction(size_t most, Time now) {
  const size_t surplus = ledger_.space.SurplusExtents();
  if (surplus <= (now >= last_put_ + kQuiet ? 0 : ToleratedExtents())) return 0;
  std::vector<Extent*> sparse;
  for (const auto& extent : ledger_.space.extents()) {
    if (extent && extent->offered) sparse.push_back(extent.get());
  }
  // An extent stays if its pages would get fewer pieces elsewhere.
  std::erase_if(sparse, [&](Extent* extent) {
    return extent->stored > 0 && Count(extent->present) > ledger_.space.width();
  });
  std::sort(sparse.begin(), sparse.end(), [](Extent* a, Extent* b) { return a->stored < b->stored; });
  sparse.resize(std::min({sparse.size(), surplus, most}));
  for (Extent* extent : sparse) {
    extent->errand = Errand::kCompact;
    ledger_.space.NoteUnwanted(*extent);
  }
  return sparse.size();
}

Errand Mover::ErrandOf(Location location) {
  return location.kind() == Location::Kind::kRemote ? ledger_.space.ExtentOf(location).errand : Errand::kNone;
}

bool Mover::Wanted(Location location) {
  return location.kind() == Location::Kind::kSpilled ? unspilling_ : ErrandOf(location) != Errand::kNone;
}

bool Mover::CanSweep() const {
  return !cut_short_ && cursor_ < ledger_.slots.limit() && open_fetches_ < kMostOpenFetches;
}

void Mover::Sweep() {
  std::array<Slot, kFetchPages> slots{};
  size_t found = 0;
  uint32_t next = cursor_;
  const uint32_t end = std::min<uint32_t>(ledger_.slots.limit(), cursor_ + kSlotsPerPoll);
  for (; next < end && found < slots.size(); ++next) {
    if (Wanted(ledger_.slots[Slot{next}].location)) slots[found++] = Slot{next};
  }
  starved_of_cells_ = found > 0 && !reader_.Start({slots.data(), found}, 0, Reader::Purpose::kMove);
  if (starved_of_cells_) return;
  if (found > 0) ++open_fetches_;
  cursor_ = next;
}

bool Mover::Place(Slot slot, PageBytes page) {
  const SlotTable::Entry& entry = ledger_.slots[slot];
  // The fetch itself holds one reference.
  if (cut_short_ || entry.references == 1 || !Wanted(entry.location)) return true;
  const Errand errand = ErrandOf(entry.location);
  const size_t pieces = errand == Errand::kNone ? 0 : Count(ledger_.space.ExtentOf(entry.location).reachable);
  if (errand == Errand::kRepairInPlace) {
    ledger_.Relocate(slot, ledger_.overflow.Hold(slot, page));
    ++ledger_.pages_repaired;
  } else if (ledger_.space.width() >= pieces && !ledger_.space.Exhausted()) {
    if (writer_.Room() == 0 || writer_.moving_pages() >= kMostMovingPages) return false;
    writer_.Move(slot, page, errand == Errand::kRepair);
  } else if (errand == Errand::kDrain && ledger_.overflow.CanSpill()) {
    if (ledger_.overflow.SpillRoom() == 0) return false;
    ledger_.Relocate(slot, ledger_.overflow.Hold(slot, page));
    ledger_.overflow.SpillNow(ledger_.slots[slot].location);
  } else {
    cut_short_ = true;
  }
  return true;
}

void Mover::PlaceArrivals() {
  while (true) {
    if (!arrival_) {
      Arrival arrival;
      if (reader_.CollectMoves({&arrival, 1}) == 0) return;
      arrival_ = arrival;
      next_page_ = 0;
    }
    for (; next_page_ < arrival_->bytes.size() / kPageSize; ++next_page_) {
      if ((arrival_->lost >> next_page_ & 1) != 0) continue;
      const PageBytes page = arrival_->bytes.subspan(next_page_ * kPageSize).first<kPageSize>();
      if (!Place(reader_.SlotOf(*arrival_, next_page_), page)) return;
    }
    reader_.Recycle(arrival_->buffer);
    arrival_.reset();
    --open_fetches_;
  }
}

void Mover::EndPass(Time now) {
  for (const auto& extent : ledger_.space.extents()) {
    if (!extent) continue;
    if (extent->errand != Errand::kNone && !cut_short_) extent->tainted = false;
    extent->errand = Errand::kNone;
  }
  ledger_.space.Reoffer();
  in_pass_ = false;
  ledger_.needs_survey = true;
  rest_until_ = std::max(rest_until_, now + (cut_short_ ? kRestWhenBlocked : kRest));
}

}  // namespace farheap::client
