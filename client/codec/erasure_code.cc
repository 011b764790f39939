#include "client/codec/erasure_code.h"

#include <isa-l/erasure_code.h>

#include <algorithm>
#include <cstring>

#include "common/base/bitmap.h"

namespace farheap::client {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kTableBytesPerCoefficient = 32;
constexpr size_t kMaxPieces = Redundancy::kMaxPieces;

using Pointers = std::array<uint8_t*, kMaxPieces>;
using Matrix = std::array<uint8_t, kMaxPieces * kMaxPieces>;

Pointers Spread(void* first, size_t stride, size_t count) {
  Pointers pointers{};
  for (size_t i = 0; i < count; ++i) pointers[i] = static_cast<uint8_t*>(first) + i * stride;
  return pointers;
}

}  // namespace

ErasureCode::ErasureCode(Redundancy redundancy)
    : redundancy_(redundancy),
      piece_bytes_((kPageSize / kCacheLine + redundancy.data - 1) / redundancy.data * kCacheLine),
      matrix_(redundancy.pieces() * redundancy.data),
      parity_tables_(redundancy.data * redundancy.spare * kTableBytesPerCoefficient),
      rebuilt_(redundancy.spare * piece_bytes_) {
  // Whole copies are never encoded, and a job that has them should not load the library.
  if (redundancy.data == 1) return;
  const int data = static_cast<int>(redundancy.data);
  // Unlike a Vandermonde matrix, a Cauchy matrix can be inverted whichever rows are left.
  gf_gen_cauchy1_matrix(matrix_.data(), static_cast<int>(redundancy.pieces()), data);
  ec_init_tables(data, static_cast<int>(redundancy.spare), matrix_.data() + redundancy.data * redundancy.data,
                 parity_tables_.data());
  for (Recipe& recipe : recipes_) recipe.tables.resize(parity_tables_.size());
}

size_t ErasureCode::PayloadBytes(size_t index) const {
  return std::min(piece_bytes_, kPageSize - std::min(kPageSize, index * piece_bytes_));
}

void ErasureCode::Encode(PageBytes page, std::byte* pieces, size_t stride) {
  for (size_t i = 0; i < redundancy_.data; ++i) {
    const size_t payload = PayloadBytes(i);
    if (payload > 0) std::memcpy(pieces + i * stride, page.data() + i * piece_bytes_, payload);
    std::memset(pieces + i * stride + payload, 0, piece_bytes_ - payload);
  }
  Pointers all = Spread(pieces, stride, redundancy_.pieces());
  ec_encode_data(static_cast<int>(piece_bytes_), static_cast<int>(redundancy_.data),
                 static_cast<int>(redundancy_.spare), parity_tables_.data(), all.data(),
                 all.data() + redundancy_.data);
}

void ErasureCode::Decode(PieceSet present, std::byte* pieces, size_t stride,
                         std::span<std::byte, kPageSize> page) {
  Pointers sources = Spread(pieces, stride, redundancy_.data);
  const int missing = std::popcount(~present & LowBits(redundancy_.data));
  Pointers rebuilt = Spread(rebuilt_.data(), piece_bytes_, missing);
  if (missing > 0) {
    ec_encode_data(static_cast<int>(piece_bytes_), static_cast<int>(redundancy_.data), missing,
                   RecipeFor(present).tables.data(), sources.data(), rebuilt.data());
  }
  size_t next_source = 0;
  size_t next_rebuilt = 0;
  for (size_t i = 0; i < redundancy_.data && PayloadBytes(i) > 0; ++i) {
    const uint8_t* piece = (present >> i & 1) != 0 ? sources[next_source++] : rebuilt[next_rebuilt++];
    std::memcpy(page.data() + i * piece_bytes_, piece, PayloadBytes(i));
  }
}

ErasureCode::Recipe& ErasureCode::RecipeFor(PieceSet present) {
  for (Recipe& recipe : recipes_) {
    if (recipe.present == present) return recipe;
  }
  const size_t data = redundancy_.data;
  Matrix rows{};
  size_t row = 0;
  ForEachBit(present, [&](size_t piece) { std::memcpy(&rows[row++ * data], &matrix_[piece * data], data); });
  Matrix inverse{};
  gf_invert_matrix(rows.data(), inverse.data(), static_cast<int>(data));
  row = 0;
  ForEachBit(~present & LowBits(data),
             [&](size_t piece) { std::memcpy(&rows[row++ * data], &inverse[piece * data], data); });

  Recipe& recipe = recipes_[oldest_recipe_++ % recipes_.size()];
  recipe.present = present;
  ec_init_tables(static_cast<int>(data), static_cast<int>(row), rows.data(), recipe.tables.data());
  return recipe;
}

}  // namespace farheap::client
