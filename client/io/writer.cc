#include "client/io/writer.h"

#include <cstring>

namespace farheap::client {
namespace {

// A longer write would keep a demand read waiting on the wire.
constexpr size_t kMostRunPages = 64;
constexpr size_t kLeastRunPages = 16;
constexpr size_t kMaxPieces = Redundancy::kMaxPieces;

}  // namespace

Writer::Writer(PageDirectory& directory, ErasureCode& code, std::span<std::byte> buffer)
    : directory_(directory),
      code_(code),
      buffer_(buffer),
      coded_(directory.redundancy.data > 1),
      cells_(buffer.size() / (code.piece_bytes() * (coded_ ? directory.redundancy.pieces() : 1)) / 64 * 64),
      row_bytes_(cells_.size() * code.piece_bytes()),
      free_cells_(cells_.size()) {
  unsent_.reserve(cells_.size());
}

void Writer::Fill(uint32_t cell, PageBytes page) const {
  if (coded_) {
    code_.Encode(page, PieceOf(cell, 0), row_bytes_);
  } else {
    std::memcpy(PieceOf(cell, 0), page.data(), code_.piece_bytes());
  }
}

uint32_t Writer::Stage(Slot slot) {
  const uint32_t cell = free_cells_.Take();
  directory_.Retain(slot);
  cells_[cell] = {.slot = slot, .to = directory_.extents.Reserve()};
  unsent_.push_back(cell);
  return cell;
}

uint32_t Writer::Locate(uint32_t cell) {
  cells_[cell].from = {Location::Kind::kStaged, cell};
  directory_.Relocate(cells_[cell].slot, cells_[cell].from);
  return cell;
}

uint32_t Writer::Reserve(Slot slot) { return Locate(Stage(slot)); }

void Writer::Put(Slot slot, PageBytes page) {
  const uint32_t cell = Stage(slot);
  Fill(cell, page);
  Locate(cell);  // This frees a held page.
}

void Writer::Move(Slot slot, PageBytes page, bool is_repair) {
  const uint32_t cell = Stage(slot);
  Fill(cell, page);
  cells_[cell].from = directory_.slots[slot].location;
  cells_[cell].is_repair = is_repair;
  ++moving_;
}

void Writer::CopyOut(Location staged, std::span<std::byte, kPageSize> page) {
  code_.Decode(LowBits(directory_.redundancy.data), PieceOf(staged.index(), 0), row_bytes_, page);
}

void Writer::Flush() {
  if (unsent_.size() < kLeastRunPages && std::exchange(held_back_, unsent_.size()) != unsent_.size()) return;
  held_back_ = 0;
  for (size_t i = 0; i < unsent_.size();) {
    const uint32_t first = unsent_[i];
    size_t pages = 1;
    while (pages < kMostRunPages && i + pages < unsent_.size() && unsent_[i + pages] == first + pages &&
           directory_.extents.Continues(cells_[first].to, pages, cells_[first + pages].to)) {
      ++pages;
    }
    Send(first, pages);
    i += pages;
  }
  unsent_.clear();
}

void Writer::Send(uint32_t first, size_t pages) {
  Cell& run = cells_[first];
  Extent& extent = directory_.extents.ExtentOf(run.to);
  ++extent.transfers;
  run.run_pages = static_cast<uint16_t>(pages);
  run.failed = !extent.writable;
  if (run.failed) return Settle(first, 0);
  run.waiting = extent.present;
  ForEachBit(extent.present, [&](size_t piece) {
    extent.pieces[piece].server->Write(directory_.extents.AddressOf(extent, piece, run.to),
                                       {PieceOf(first, piece), pages * code_.piece_bytes()},
                                       first * kMaxPieces + piece);
  });
}

void Writer::OnWritten(uint64_t tag) {
  Settle(static_cast<uint32_t>(tag / kMaxPieces), 1U << tag % kMaxPieces);
}

void Writer::OnBroken(const RemoteServer& server) {
  for (uint32_t first = 0; first < cells_.size(); ++first) {
    Cell& run = cells_[first];
    if (run.waiting == 0) continue;
    const PieceSet failed = run.waiting & directory_.extents.ExtentOf(run.to).On(server);
    if (failed == 0) continue;
    run.failed = true;
    Settle(first, failed);
  }
}

void Writer::Settle(uint32_t first, PieceSet pieces) {
  Cell& run = cells_[first];
  run.waiting &= ~pieces;
  if (run.waiting != 0) return;
  Extent& extent = directory_.extents.ExtentOf(run.to);
  --extent.transfers;
  // A server that took its piece may have gone since; the bytes are still here, so do better.
  const bool written = !run.failed && extent.writable;
  for (uint32_t cell = first; cell < first + run.run_pages; ++cell) Finish(cell, written);
}

void Writer::Finish(uint32_t index, bool written) {
  const Cell& cell = cells_[index];
  const bool is_move = cell.from.kind() != Location::Kind::kStaged;
  if (is_move) --moving_;
  if (written && directory_.slots[cell.slot].location == cell.from) {
    directory_.extents.Commit(cell.to);
    directory_.Relocate(cell.slot, cell.to);
    if (cell.is_repair) ++directory_.pages_repaired;
  } else {
    directory_.extents.Cancel(cell.to);
    if (!is_move) {
      PageArray page;
      CopyOut(cell.from, page);
      directory_.Relocate(cell.slot, directory_.backlog.Hold(cell.slot, page));
    }
  }
  directory_.Release(cell.slot);
  free_cells_.Give(index);
}

}  // namespace farheap::client
