#include "client/codec/piece_search.h"

#include <bit>

#include "common/base/bitmap.h"

namespace farheap::client {

PieceSet FirstPieces(PieceSet pieces, size_t count) {
  PieceSet rest = pieces;
  for (size_t i = 0; i < count; ++i) rest &= rest - 1;
  return pieces ^ rest;
}

PieceSearch::PieceSearch(PieceSet among, size_t needed)
    : among_(among), needed_(static_cast<uint8_t>(needed)), combination_(LowBits(needed)) {}

PieceSet PieceSearch::current() const {
  const int total = std::popcount(among_);
  uint64_t ranks = combination_;
  if (windows_tried_ < total) {
    const uint64_t window = LowBits(needed_) << (windows_tried_ + 1);
    ranks = (window | window >> total) & LowBits(total);
  }
  if (ranks > LowBits(total)) return 0;
  PieceSet set = 0;
  ForEachBit(among_, [&](size_t piece) {
    set |= (ranks & 1) << piece;
    ranks >>= 1;
  });
  return set;
}

void PieceSearch::Advance() {
  if (windows_tried_ < std::popcount(among_)) {
    ++windows_tried_;
    return;
  }
  // Gosper's step to the next larger number with as many bits set.
  const uint32_t lowest = combination_ & -combination_;
  const uint32_t carried = combination_ + lowest;
  combination_ = carried | ((combination_ ^ carried) / lowest) >> 2;
}

}  // namespace farheap::client
