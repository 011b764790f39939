#include "client/io/reader.h"

#include <algorithm>
#include <cstring>

namespace farheap::client {
namespace {

using Kind = Location::Kind;

constexpr size_t kMaxPieces = Redundancy::kMaxPieces;
// Far beyond a healthy server's answer, and short enough that a program hardly notices.
constexpr Duration kOverdue = std::chrono::milliseconds(10);
// Reads avoid a slow server for this many times its delay, so that one short delay costs it little.
constexpr int kPenaltyPerDelay = 8;
constexpr Duration kLongestPenalty = std::chrono::seconds(2);

PieceSet Preferred(const Extent& extent) {
  return extent.Where([](const RemoteServer& server) { return server.up() && !server.deprioritized(); });
}

PieceSet LeastDeprioritized(const Extent& extent, PieceSet among) {
  size_t best = std::countr_zero(among);
  ForEachBit(among, [&](size_t piece) {
    if (extent.pieces[piece].server->deprioritized_until() <
        extent.pieces[best].server->deprioritized_until())
      best = piece;
  });
  return 1U << best;
}

}  // namespace

Reader::Reader(PageDirectory& directory, const ErasureCode& code, Writer& writer, PageVerifier& verifier,
               Workers& workers, std::span<std::byte> buffer, std::span<std::byte> decoded)
    : directory_(directory),
      codes_(directory.redundancy.data > 1 ? Workers::kMost : 0, code),
      piece_bytes_(code.piece_bytes()),
      writer_(writer),
      verifier_(verifier),
      buffer_(buffer),
      workers_(workers),
      pages_(codes_.empty() ? buffer.data() : decoded.data()),
      cells_(buffer.size() / (directory.redundancy.data * piece_bytes_) / 64 * 64),
      longest_fetch_(
          std::clamp(std::bit_floor(cells_.size() / 8), Store::kUsualFetchPages, Store::kMaxFetchPages)),
      free_cells_(cells_.size()),
      fetches_(cells_.size()),
      lost_(std::make_unique<bool[]>(cells_.size())) {
  for (std::vector<uint32_t>* list : {&finished_, &finished_moves_, &landed_}) list->reserve(cells_.size());
  checked_.reserve(cells_.size());
}

// The lowest cells are kept for fetches that take over from overdue ones, and the next for demand.
bool Reader::Start(std::span<const Slot> slots, uint64_t tag, Purpose purpose) {
  return StartFrom(longest_fetch_ + (purpose == Purpose::kDemand ? 0 : std::max<size_t>(longest_fetch_, 128)),
                   slots, tag, purpose);
}

bool Reader::StartFrom(size_t lowest_cell, std::span<const Slot> slots, uint64_t tag, Purpose purpose) {
  const auto first = free_cells_.TakeRun(slots.size(), lowest_cell);
  if (!first) return false;
  const auto pages = static_cast<uint16_t>(slots.size());
  fetches_[*first] = {.tag = tag, .pages = pages, .unfinished = pages, .purpose = purpose};
  for (size_t i = 0; i < pages; ++i) {
    cells_[*first + i] = {{.slot = slots[i]}, *first};
    directory_.Retain(slots[i]);
  }
  Issue(*first, pages);
  return true;
}

size_t Reader::Collect(std::vector<uint32_t>& finished, std::span<Arrival> arrivals) {
  const size_t count = std::min(finished.size(), arrivals.size());
  for (size_t i = 0; i < count; ++i) {
    const Fetch& fetch = fetches_[finished[i]];
    arrivals[i] = {.tag = fetch.tag,
                   .bytes = {PageOf(finished[i]).data(), fetch.pages * kPageSize},
                   .lost = {&lost_[finished[i]], fetch.has_lost ? fetch.pages : 0U},
                   .buffer = finished[i]};
  }
  finished.erase(finished.begin(), finished.begin() + static_cast<ptrdiff_t>(count));
  return count;
}

void Reader::Recycle(uint32_t first) {
  const size_t pages = fetches_[first].pages;
  for (size_t cell = first; cell < first + pages; ++cell) directory_.Release(cells_[cell].slot);
  free_cells_.GiveRun(first, pages);
}

void Reader::Issue(uint32_t first, size_t pages) {
  const uint32_t end = first + pages;
  for (uint32_t cell = first; cell < end; ++cell) {
    const Location from = directory_.slots[cells_[cell].slot].location;
    if (std::exchange(cells_[cell].from, from) == from) continue;
    cells_[cell].suspects = 0;
    cells_[cell].search = {};
  }
  for (uint32_t cell = first; cell < end;) {
    const Location from = cells_[cell].from;
    if (from.kind() == Kind::kStaged || from.kind() == Kind::kHeld) {
      ReadLocal(cell++);
      continue;
    }
    size_t run = 1;
    while (cell + run < end && directory_.extents.Continues(from, run, cells_[cell + run].from)) ++run;
    if (from.kind() == Kind::kSpilled) {
      ReadSpilled(cell, run);
    } else {
      ReadRemote(cell, run);
    }
    cell += run;
  }
}

void Reader::ReadLocal(uint32_t cell) {
  const Location from = cells_[cell].from;
  if (from == Location::Nowhere()) return Finish(cell, true);
  if (from.kind() == Kind::kStaged) {
    writer_.CopyOut(from, PageOf(cell));
  } else {
    std::memcpy(PageOf(cell).data(), directory_.backlog.Held(from).data(), kPageSize);
  }
  Finish(cell, !verifier_.VerifyLocal(cells_[cell].slot, PageOf(cell), !InBackground(cell)));
}

void Reader::ReadSpilled(uint32_t first, size_t pages) {
  Open(first, pages, 1);
  // A read that fails leaves pages that fail their checksums, and each is then tried by itself.
  directory_.backlog.file()->Read(cells_[first].from.index(), {PageOf(first).data(), pages * kPageSize},
                                  [this, first](int) { Settle(first, 1); });
}

PieceSet Reader::ChoosePieces(const Extent& extent, Cell& cell) const {
  const size_t needed = directory_.redundancy.data;
  if (Count(extent.reachable) < needed) return 0;
  if (cell.suspects != 0) {
    if (cell.search.among() != extent.reachable) cell.search = {extent.reachable, needed};
    return cell.search.current();
  }
  if (const Fetch& fetch = fetches_[cell.fetch]; fetch.purpose == Purpose::kScrub) {
    const PieceSet later = FirstPieces(extent.reachable >> fetch.tag << fetch.tag, needed);
    return later | FirstPieces(extent.reachable & ~later, needed - Count(later));
  }
  PieceSet chosen = FirstPieces(Preferred(extent), needed);
  while (Count(chosen) < needed) chosen |= LeastDeprioritized(extent, extent.reachable & ~chosen);
  return chosen;
}

void Reader::ReadRemote(uint32_t first, size_t pages) {
  Cell& run = cells_[first];
  Extent& extent = directory_.extents.ExtentOf(run.from);
  const PieceSet pieces = ChoosePieces(extent, run);
  if (pieces == 0) {
    for (uint32_t cell = first; cell < first + pages; ++cell) {
      if (!directory_.extents.Alive(extent)) {
        Finish(cell, true);
      } else if (extent.reachable != extent.present) {
        if (InBackground(cell)) Finish(cell, true);
        cells_[cell].waits_for_server = !InBackground(cell);
      } else {
        verifier_.MarkLost(cells_[cell]);
        Finish(cell, true);
      }
    }
    return;
  }
  Open(first, pages, pieces);
  ++extent.transfers;
  const auto priority =
      fetches_[run.fetch].purpose == Purpose::kDemand ? fabric::Priority::kDemand : fabric::Priority::kBulk;
  std::span<std::byte> into(LandingOf(first), pages * piece_bytes_);
  ForEachBit(pieces, [&](size_t piece) {
    extent.pieces[piece].server->Read(directory_.extents.AddressOf(extent, piece, run.from), into,
                                      first * kMaxPieces + piece, priority);
    into = {into.data() + into.size(), into.size()};
  });
}

void Reader::Open(uint32_t first, size_t pages, PieceSet pieces) {
  Cell& run = cells_[first];
  run.failed = false;
  run.run_pages = static_cast<uint16_t>(pages);
  run.pieces = run.waiting = pieces;
  run.seen_open = {};
  ++fetches_[run.fetch].open_runs;
  ++open_runs_;
}

void Reader::OnRead(uint64_t tag) { Settle(static_cast<uint32_t>(tag / kMaxPieces), 1U << tag % kMaxPieces); }

void Reader::OnBroken(const RemoteServer& server) {
  for (uint32_t first = 0; first < cells_.size(); ++first) {
    Cell& run = cells_[first];
    if (run.waiting == 0 || run.from.kind() != Kind::kRemote) continue;
    const PieceSet failed = run.waiting & directory_.extents.ExtentOf(run.from).On(server);
    if (failed == 0) continue;
    run.failed = true;
    Settle(first, failed);
  }
}

void Reader::OnHealthChanged() {
  for (uint32_t cell = 0; cell < cells_.size(); ++cell) {
    if (std::exchange(cells_[cell].waits_for_server, false)) Issue(cell, 1);
  }
}

void Reader::Settle(uint32_t first, PieceSet pieces) {
  Cell& run = cells_[first];
  run.waiting &= ~pieces;
  if (run.waiting != 0) return;
  if (run.from.kind() == Kind::kRemote) --directory_.extents.ExtentOf(run.from).transfers;
  if (!run.failed) return landed_.push_back(first);
  if (Close(first)) Issue(first, run.run_pages);
}

bool Reader::Close(uint32_t first) {
  --open_runs_;
  Fetch& fetch = fetches_[cells_[first].fetch];
  if (--fetch.open_runs == 0 && fetch.hedged) Recycle(cells_[first].fetch);
  return !fetch.hedged;
}

void Reader::CheckLanded() {
  checked_.clear();
  for (const uint32_t first : landed_) {
    if (!Close(first)) continue;
    for (uint32_t cell = first; cell < first + cells_[first].run_pages; ++cell)
      checked_.push_back({cell, first, cells_[first].pieces});
  }
  landed_.clear();
  workers_.ForEachPage(checked_.size(), [this](size_t i, size_t worker) { CheckPage(checked_[i], worker); });
  // Only now may a page be read again, since that overwrites its neighbours' pieces.
  for (const Landed& page : checked_) Judge(page);
}

void Reader::CheckPage(Landed& page, size_t worker) {
  const Cell& run = cells_[page.run];
  if (!codes_.empty() && run.from.kind() == Kind::kRemote) {
    codes_[worker].Decode(page.pieces, LandingOf(page.run) + (page.cell - page.run) * piece_bytes_,
                          run.run_pages * piece_bytes_, PageOf(page.cell));
  }
  page.intact =
      verifier_.IsIntact(cells_[page.cell].slot, PageOf(page.cell), DecryptsAtOnce(page.cell), worker);
}

void Reader::Judge(const Landed& page) {
  const uint32_t cell = page.cell;
  const bool ready = InBackground(cell) || DecryptsAtOnce(cell);
  switch (verifier_.Judge(cells_[cell], PageOf(cell), page.intact, page.pieces,
                          PurposeOf(cell) != Purpose::kMove)) {
    case PageVerifier::Verdict::kGood:
      return Finish(cell, !ready && !verifier_.VerifyLocal(cells_[cell].slot, PageOf(cell), true));
    case PageVerifier::Verdict::kReadAgain:
      return Issue(cell, 1);
    case PageVerifier::Verdict::kLost:
      return Finish(cell, true);
  }
}

void Reader::Finish(uint32_t cell, bool lost) {
  const uint32_t first = cells_[cell].fetch;
  Fetch& fetch = fetches_[first];
  lost_[cell] = lost;
  fetch.has_lost = fetch.has_lost || lost;
  if (--fetch.unfinished > 0) return;
  if (fetch.purpose == Purpose::kScrub) return finished_scrubs_.push_back(first);
  (fetch.purpose == Purpose::kMove ? finished_moves_ : finished_).push_back(first);
}

Time Reader::deadline(Time now) const {
  return open_runs_ > 0 && directory_.redundancy.spare > 0 ? now + kOverdue / 2 : Time::max();
}

void Reader::Tick(Time now) {
  if (deadline(now) == Time::max()) return;
  for (Cell& run : cells_) {
    if (run.waiting == 0 || run.from.kind() != Kind::kRemote) continue;
    if (run.seen_open == Time()) run.seen_open = now;
    if (now - run.seen_open < kOverdue) continue;
    const Extent& extent = directory_.extents.ExtentOf(run.from);
    const Time until = now + std::min(kLongestPenalty, kPenaltyPerDelay * (now - run.seen_open));
    ForEachBit(run.waiting, [&](size_t piece) { extent.pieces[piece].server->Deprioritize(until); });
    // A search for good pieces needs the slow server's answer anyway, and so does a scrub.
    if (run.suspects == 0 && fetches_[run.fetch].purpose != Purpose::kScrub &&
        Count(Preferred(extent)) >= directory_.redundancy.data)
      Hedge(run.fetch);
  }
}

void Reader::Hedge(uint32_t first) {
  Fetch& fetch = fetches_[first];
  if (fetch.hedged) return;
  std::array<Slot, Store::kMaxFetchPages> slots{};
  for (size_t i = 0; i < fetch.pages; ++i) slots[i] = cells_[first + i].slot;
  fetch.hedged = StartFrom(0, {slots.data(), fetch.pages}, fetch.tag, fetch.purpose);
  for (size_t i = 0; i < fetch.pages && fetch.hedged; ++i) cells_[first + i].waits_for_server = false;
}

}  // namespace farheap::client
