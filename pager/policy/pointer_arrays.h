#pragma once

#include <array>
#include <vector>

#include "pager/policy/policy.h"

namespace farheap {

// Finds programs that walk an array of pointers, such as a sort, and names the pages that the next pointers
// lead to. It notes the pointers in fetched pages. A miss on the very address that one of them names starts a
// walk, and misses that follow the array in order confirm it.
class PointerArrays {
 public:
  void SetLongestWindow(size_t pointers) { longest_window_ = pointers; }
  void OnArrival(PageKey key, PageBytes bytes);
  // Returns how many pages it has written, which is zero unless the miss continues a walk.
  size_t OnMiss(const PageMiss& miss, const IsRemote& remote, std::span<PageNumber> out);

 private:
  static constexpr size_t kLists = 1024;
  static constexpr size_t kLines = 16384;

  // The pages that one page points to, as distances from it.
  struct List {
    PageKey key;
    std::vector<int32_t> targets;
  };

  // One pointer of an array.
  struct Place {
    PageKey key;
    int index = 0;
  };

  // Where to find a pointer to some cache line.
  struct Line {
    uint32_t tag = 0;
    uint16_t list = 0;
    uint16_t index = 0;
  };

  struct Walk {
    Place at;           // Of its latest miss.
    int direction = 0;  // Zero until it has had two misses.
    size_t steps = 0;   // Misses that have confirmed it.
    size_t window = 0;
    uint64_t expiry = 0;
  };

  bool LooksLikePointer(uint64_t word) const { return word - lowest_ < span_; }
  bool Continue(Walk& walk, const PageMiss& miss, const IsRemote& remote);
  void StartWalk(const PageMiss& miss);
  // Calls `visit(Place, PageNumber)` for up to `most` pointers after `from`, until it returns false.
  template <typename Visit>
  void Follow(Place from, int direction, size_t most, Visit visit) const;

  // Both are empty until a page full of pointers arrives.
  std::vector<List> lists_;  // By page number, folded.
  std::vector<Line> lines_;  // By a hash of the line.
  std::array<Walk, 8> walks_{};
  // The addresses that have missed lie in this range.
  uint64_t lowest_ = 0;
  uint64_t span_ = 0;
  size_t longest_window_ = 0;
  uint64_t misses_ = 0;
  uint64_t lists_since_use_ = 0;
};

}  // namespace farheap
