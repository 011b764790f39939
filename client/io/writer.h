#pragma once

#include <span>
#include <vector>

#include "client/codec/erasure_code.h"
#include "client/io/page_directory.h"

namespace farheap::client {

// Writes pages to servers. A page's bytes stay in a cell of the write buffer until every piece has landed;
// if one fails, the page is written again from the start, somewhere else if need be.
class Writer {
 public:
  Writer(PageDirectory& directory, ErasureCode& code, std::span<std::byte> buffer);

  // How many pages Put and Move can take now.
  size_t write_credits() const { return std::min(free_cells_.free(), directory_.extents.available()); }
  // Takes a page that is nowhere else, or is held. Its location is the cell's until it is written.
  void Put(Slot slot, PageBytes page);
  // The same for a page that is nowhere else, in two steps, with no Flush or CopyOut between them. Workers
  // may fill different cells.
  uint32_t Reserve(Slot slot);
  void Fill(uint32_t cell, PageBytes page) const;
  // Writes anew a page that is stored already, and stays where it is until that has succeeded.
  void Move(Slot slot, PageBytes page, bool is_repair);
  void CopyOut(Location staged, std::span<std::byte, kPageSize> page);

  // Sends the pages taken so far, neighbours together. A few are held back while more keep coming.
  void Flush();
  bool has_unsent() const { return !unsent_.empty(); }
  size_t staged_pages() const { return free_cells_.taken(); }
  size_t moving_pages() const { return moving_; }

  void OnWritten(uint64_t tag);
  void OnBroken(const RemoteServer& server);

 private:
  struct Cell {
    Slot slot = Slot::kNone;
    Location from;
    Location to;
    bool is_repair = false;
    // The rest is about a run of cells that are written as one, and is kept in the first.
    bool failed = false;
    uint16_t run_pages = 0;
    PieceSet waiting = 0;
  };

  uint32_t Stage(Slot slot);
  // Makes the cell the location of its page.
  uint32_t Locate(uint32_t cell);
  // The buffer has a row for each distinct piece, so that a run's part for one server is contiguous.
  std::byte* PieceOf(uint32_t cell, size_t piece) const {
    return buffer_.data() + (coded_ ? piece * row_bytes_ : 0) + cell * code_.piece_bytes();
  }
  void Send(uint32_t first, size_t pages);
  void Settle(uint32_t first, PieceSet pieces);
  void Finish(uint32_t cell, bool written);

  PageDirectory& directory_;
  ErasureCode& code_;
  const std::span<std::byte> buffer_;
  const bool coded_;
  std::vector<Cell> cells_;
  const size_t row_bytes_;
  Bitmap free_cells_;
  std::vector<uint32_t> unsent_;
  size_t moving_ = 0;
  size_t held_back_ = 0;
};

}  // namespace farheap::client
