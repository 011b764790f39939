#pragma once

#include <cstddef>
#include <cstdint>

#include "client/codec/erasure_code.h"

namespace farheap::client {

// The first `count` of `pieces`, or all of them if there are fewer.
PieceSet FirstPieces(PieceSet pieces, size_t count);

// The sets of pieces to try for a page that failed its checksum. The client keeps one checksum a page, not
// one a piece, so it finds a bad piece by leaving it out.
class PieceSearch {
 public:
  PieceSearch() = default;
  // `among` has at least `needed` pieces.
  PieceSearch(PieceSet among, size_t needed);

  PieceSet among() const { return among_; }
  // The set to try, or zero once every set has been.
  PieceSet current() const;
  void Advance();

 private:
  PieceSet among_ = 0;
  uint8_t needed_ = 0;
  // First come the windows of neighbouring pieces, one of which leaves out any one piece.
  uint8_t windows_tried_ = 0;
  // Then every combination, in numeric order. Bit i stands for the i-th piece of `among_`.
  uint32_t combination_ = 0;
};

}  // namespace farheap::client
