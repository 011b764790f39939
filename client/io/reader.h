#pragma once

#include <span>
#include <vector>

#include "client/io/page_verifier.h"

namespace farheap::client {

// Reads pages from wherever they are and has them verified. Avoids servers that are slow, dead or corrupt.
// A fetch owns consecutive cells of the read buffer, one for each page, and is named by the first.
class Reader {
 public:
  enum class Purpose : uint8_t {
    kDemand,
    kAhead,
    kMove,   // Leaves pages encrypted, and reports one that it would have to wait for as lost.
    kScrub,  // The same, but it repairs. Its tag is the number of the first piece to read.
  };

  // `decoded` has a page for each cell if pages are erasure-coded.
  Reader(PageDirectory& directory, const ErasureCode& code, Writer& writer, PageVerifier& verifier,
         Workers& workers, std::span<std::byte> buffer, std::span<std::byte> decoded);

  size_t longest_fetch() const { return longest_fetch_; }
  // The fetch holds a reference to each slot until it is recycled. False if cells are short.
  bool Start(std::span<const Slot> slots, uint64_t tag, Purpose purpose);
  // Checks the pages that have come in since the last call, all together.
  void CheckLanded();
  // Reports the finished fetches of the store's user, the migrator or the scrubber.
  size_t Collect(std::span<Arrival> arrivals) { return Collect(finished_, arrivals); }
  size_t CollectMoves(std::span<Arrival> arrivals) { return Collect(finished_moves_, arrivals); }
  size_t CollectScrubbed(std::span<Arrival> arrivals) { return Collect(finished_scrubs_, arrivals); }
  bool has_scrubbed() const { return !finished_scrubs_.empty(); }
  bool has_finished() const { return !finished_.empty() || !landed_.empty(); }
  bool has_moves() const { return !finished_moves_.empty(); }
  Slot SlotOf(const Arrival& arrival, size_t page) const { return cells_[arrival.buffer + page].slot; }
  void Recycle(uint32_t first);

  // Starts overdue fetches again on other servers.
  void Tick(Time now);
  // When Tick next has work.
  Time deadline(Time now) const;

  void OnRead(uint64_t tag);
  void OnBroken(const RemoteServer& server);
  // Retries the pages that wait for a server to come back or be lost.
  void OnHealthChanged();

 private:
  struct Fetch {
    uint64_t tag = 0;
    uint16_t pages = 0;
    uint16_t unfinished = 0;
    uint16_t open_runs = 0;
    bool has_lost = false;
    Purpose purpose = Purpose::kDemand;
    // Another fetch has taken over. This one only keeps its cells until no server can write to them.
    bool hedged = false;
  };

  struct Cell : PageRead {
    uint32_t fetch = 0;
    bool waits_for_server = false;
    // The rest is about a run of cells that are read as one, and is kept in the first.
    bool failed = false;
    uint16_t run_pages = 0;
    PieceSet pieces = 0;
    PieceSet waiting = 0;
    Time seen_open;
  };

  // A page that has come in, as a worker checks it.
  struct Landed {
    uint32_t cell;
    uint32_t run;  // Its first cell.
    PieceSet pieces;
    bool intact = false;
  };

  size_t Collect(std::vector<uint32_t>& finished, std::span<Arrival> arrivals);
  std::span<std::byte, kPageSize> PageOf(uint32_t cell) const {
    return std::span<std::byte, kPageSize>(pages_ + cell * kPageSize, kPageSize);
  }
  // Where a run's pieces land, one after the other. Whole copies land where they are wanted.
  std::byte* LandingOf(uint32_t cell) const {
    return buffer_.data() + cell * directory_.redundancy.data * piece_bytes_;
  }

  bool StartFrom(size_t lowest_cell, std::span<const Slot> slots, uint64_t tag, Purpose purpose);
  void Issue(uint32_t first, size_t pages);
  void ReadLocal(uint32_t cell);
  void ReadSpilled(uint32_t first, size_t pages);
  void ReadRemote(uint32_t first, size_t pages);
  PieceSet ChoosePieces(const Extent& extent, Cell& cell) const;
  void Open(uint32_t first, size_t pages, PieceSet pieces);
  void Settle(uint32_t first, PieceSet pieces);
  Purpose PurposeOf(uint32_t cell) const { return fetches_[cells_[cell].fetch].purpose; }
  bool InBackground(uint32_t cell) const {
    return PurposeOf(cell) == Purpose::kMove || PurposeOf(cell) == Purpose::kScrub;
  }
  // Ends a run that is open. False if its fetch has been taken over.
  bool Close(uint32_t first);
  // A page that has failed before stays encrypted at first, so that it can be written anew.
  bool DecryptsAtOnce(uint32_t cell) const { return !InBackground(cell) && cells_[cell].suspects == 0; }
  void CheckPage(Landed& page, size_t worker);
  void Judge(const Landed& page);
  void Finish(uint32_t cell, bool lost);
  void Hedge(uint32_t first);

  PageDirectory& directory_;
  std::vector<ErasureCode> codes_;  // One for each worker, if pages are erasure-coded.
  const size_t piece_bytes_;
  Writer& writer_;
  PageVerifier& verifier_;
  const std::span<std::byte> buffer_;
  Workers& workers_;
  std::byte* const pages_;
  std::vector<Cell> cells_;
  const size_t longest_fetch_;
  Bitmap free_cells_;
  std::vector<Fetch> fetches_;
  std::unique_ptr<bool[]> lost_;  // By cell.
  std::vector<uint32_t>
      landed_;  // Runs whose pieces have all come. They count as open until they are checked.
  std::vector<Landed> checked_;
  std::vector<uint32_t> finished_;
  std::vector<uint32_t> finished_moves_;
  std::vector<uint32_t> finished_scrubs_;
  size_t open_runs_ = 0;
};

}  // namespace farheap::client
