#pragma once

#include <array>
#include <map>
#include <memory>

#include "client/store.h"
#include "common/base/range_map.h"
#include "pager/policy/eviction_policy.h"

namespace farheap {

enum class PageState : uint8_t {
  kUntouched,  // A fault gets zeros. It is always safe to think this of a page that is present.
  kLocal,
  kResidentUncharged,  // Present, but shared with a parent or in a process that is ending.
  kEvicting,           // The agent has an order for it.
  kRemote,
  kFetching,
  kLost,  // Its contents are unknown, so whoever needs them is stopped.
};

// What the pager knows of one page.
class Page {
 public:
  // The stored copy. A present page without one is dirty; with one, it is write-protected.
  Slot slot = Slot::kNone;
  PageState state = PageState::kUntouched;
  bool shared : 1 = false;     // A fork may have made it copy-on-write.
  bool rewritten : 1 = false;  // It changed during its last stay, or is likely to, so it comes back writable.
  bool watched : 1 = false;    // It came back writable, and `fingerprint` will show whether that paid.
  bool sampled : 1 = false;    // Its first write counts towards the WriteGuess.
  bool unevictable : 1 = false;  // It could not be evicted.
  // If this present page turns out to be missing, it was all zeros or the program had the kernel drop it.
  bool may_be_zeros : 1 = false;

  bool present() const { return state == PageState::kLocal || state == PageState::kResidentUncharged; }
  bool away() const { return state == PageState::kRemote || state == PageState::kFetching; }
  bool dirty() const { return slot == Slot::kNone; }

  // While kLocal or kEvicting.
  FrameId frame() const { return FrameId{wide_}; }
  void set_frame(FrameId frame) { wide_ = static_cast<uint32_t>(frame); }
  // While kLocal.
  uint16_t fingerprint() const { return narrow_; }
  void set_fingerprint(uint16_t fingerprint) { narrow_ = fingerprint; }
  // While kEvicting.
  uint16_t order() const { return narrow_; }
  void set_order(uint16_t order) { narrow_ = order; }
  // While away.
  EvictionHistory history() const { return {wide_, narrow_}; }
  void set_history(EvictionHistory history) {
    wide_ = history.left_at;
    narrow_ = history.heat;
  }

 private:
  uint16_t narrow_ = 0;
  uint32_t wide_ = 0;
};
static_assert(sizeof(Page) == 12);

// The pages of one address space. Only the parts that are used cost memory.
class PageTable {
 public:
  static constexpr size_t kLeafPages = 512;

  // Null stands for an untouched page. Pointers last until Prune.
  Page* Find(PageNumber number);
  Page& Get(PageNumber number) { return LeafOf(number).pages[number % kLeafPages]; }
  PageState StateOf(PageNumber number) {
    const Page* page = Find(number);
    return page != nullptr ? page->state : PageState::kUntouched;
  }
  // Counts first touches among the page's kLeafPages neighbours.
  uint32_t& TouchesNear(PageNumber number) { return LeafOf(number).touches; }

  // Calls `visit(PageNumber, Page&)` in order for each page that is not untouched, until it returns
  // false. Returns the number at which that happened, or else the end of the range.
  template <typename Visit>
  PageNumber VisitWhile(Range range, Visit visit) {
    for (auto it = regions_.lower_bound(range.begin / kRegionPages); it != regions_.end(); ++it) {
      const PageNumber base = it->first * kRegionPages;
      if (base >= range.end) break;
      const PageNumber end = std::min(range.end, base + kRegionPages);
      for (PageNumber number = std::max(range.begin, base); number < end; ++number) {
        Leaf* leaf = it->second[(number - base) / kLeafPages].get();
        if (leaf == nullptr) {
          number |= kLeafPages - 1;
        } else if (Page& page = leaf->pages[number % kLeafPages]; page.state != PageState::kUntouched) {
          if (!visit(number, page)) return number;
        }
      }
    }
    return range.end;
  }

  template <typename Visit>
  void ForEach(Range range, Visit visit) {
    VisitWhile(range, [&](PageNumber number, Page& page) {
      visit(number, page);
      return true;
    });
  }

  // Frees the parts of the table in and around `range` that hold only untouched pages.
  void Prune(Range range);
  size_t regions() const { return regions_.size(); }

 private:
  static constexpr size_t kRegionLeaves = 64;
  static constexpr size_t kRegionPages = kRegionLeaves * kLeafPages;

  struct Leaf {
    std::array<Page, kLeafPages> pages;
    uint32_t touches = 0;
  };
  using Region = std::array<std::unique_ptr<Leaf>, kRegionLeaves>;

  Leaf& LeafOf(PageNumber number);

  std::map<uint64_t, Region> regions_;
};

}  // namespace farheap
