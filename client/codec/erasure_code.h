#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "client/settings.h"
#include "common/base/page.h"

namespace farheap::client {

// Bit i stands for piece i of a page.
using PieceSet = uint16_t;

// Reed-Solomon coding of one page. The first pieces are the page itself, cut up; the rest are parity.
class ErasureCode {
 public:
  explicit ErasureCode(Redundancy redundancy);

  // The page's share, rounded up to whole cache lines.
  size_t piece_bytes() const { return piece_bytes_; }

  // Writes piece i at `pieces + i * stride`.
  void Encode(PageBytes page, std::byte* pieces, size_t stride);
  // `present` names as many pieces as there are data pieces; the i-th of them is at `pieces + i * stride`.
  void Decode(PieceSet present, std::byte* pieces, size_t stride, std::span<std::byte, kPageSize> page);

 private:
  // How to rebuild the data pieces that one set lacks. Inverting the matrix costs more than applying it.
  struct Recipe {
    PieceSet present = 0;
    std::vector<uint8_t> tables;
  };

  Recipe& RecipeFor(PieceSet present);
  // How much of data piece `index` is page rather than padding.
  size_t PayloadBytes(size_t index) const;

  const Redundancy redundancy_;
  const size_t piece_bytes_;
  std::vector<uint8_t> matrix_;
  std::vector<uint8_t> parity_tables_;
  std::array<Recipe, 16> recipes_;
  size_t oldest_recipe_ = 0;
  std::vector<uint8_t> rebuilt_;
};

}  // namespace farheap::client
