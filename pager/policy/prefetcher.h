#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "pager/policy/page_key.h"

namespace farheap {

// Names the pages worth fetching along with a missed one.
class Prefetcher {
 public:
  static constexpr size_t kMaxPages = 256;

  void SetCapacity(size_t budget_pages);
  // A fault on a far page, or (`late`) on one whose prefetch is still in flight. Writes pages of the same
  // space in the order of need, and returns how many. The caller skips those that are not far.
  size_t OnMiss(PageKey key, bool late, std::span<PageNumber> out);
  // How many pages of the last answer really were fetched.
  void Issued(size_t pages);
  void Forget(SpaceId space);
  // An estimate of how many prefetched pages the program went on to use.
  uint64_t pages_used() const { return used_; }

 private:
  struct Stream {
    SpaceId space{};
    int64_t last = 0;
    int64_t stride = 0;
    int64_t ahead = 0;
    int64_t window = 0;
    uint64_t seen_at = 0;
    uint64_t issued = 0;
  };

  Stream* Continue(PageKey key);
  Stream* Start(PageKey key);

  std::array<Stream, 16> streams_{};
  std::array<PageKey, 16> recent_{};
  Stream* answered_ = nullptr;
  int64_t max_window_ = 64;
  uint64_t misses_ = 0;
  uint64_t used_ = 0;
};

}  // namespace farheap
