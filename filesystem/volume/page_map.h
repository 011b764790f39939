#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "client/store.h"
#include "common/base/range.h"

namespace farheap::fs {

// What one page of a file is: a slot of the store, or one of three states that need none.
class FilePage {
 public:
  constexpr FilePage() = default;  // A hole.
  explicit constexpr FilePage(Slot slot) : bits_(static_cast<uint32_t>(slot)) {}
  // Set aside by fallocate. It reads as zeros and counts as used.
  static constexpr FilePage Reserved() { return FilePage(Slot{kReserved}); }
  // Its write-back found no room. The program's write has succeeded by then, so what was here before
  // would be wrong bytes, and reading it fails.
  static constexpr FilePage Refused() { return FilePage(Slot{kRefused}); }

  bool hole() const { return bits_ == 0; }
  bool stored() const { return bits_ != 0 && bits_ < kReserved; }
  bool used() const { return bits_ != 0 && bits_ != kRefused; }
  bool zeros() const { return bits_ == 0 || bits_ == kReserved; }
  Slot slot() const { return Slot{bits_}; }
  bool operator==(const FilePage&) const = default;

 private:
  static constexpr uint32_t kRefused = UINT32_MAX;
  static constexpr uint32_t kReserved = UINT32_MAX - 1;

  uint32_t bits_ = 0;
};

// The pages of one file, by number. Holes cost nothing.
class PageMap {
 public:
  FilePage At(uint64_t number) const;
  // Returns what was there. `page` is no hole: Erase makes those.
  FilePage Exchange(uint64_t number, FilePage page);
  // Makes holes, and calls `dropped` for each page that was not a hole.
  void Erase(Range<uint64_t> numbers, const std::function<void(FilePage)>& dropped);

  // The first page from `number` on that does not read as zeros, and the first that does.
  std::optional<uint64_t> NextData(uint64_t number) const;
  uint64_t NextZeros(uint64_t number) const;
  uint64_t CountUsed(Range<uint64_t> numbers) const;
  uint64_t used() const { return used_; }
  bool all_holes() const { return chunks_.empty(); }

 private:
  // Every small file pays for one chunk, and a large one for a tree node with each.
  static constexpr uint64_t kChunkPages = 32;
  using Chunk = std::array<FilePage, kChunkPages>;

  std::map<uint64_t, Chunk> chunks_;
  uint64_t used_ = 0;
};

}  // namespace farheap::fs
