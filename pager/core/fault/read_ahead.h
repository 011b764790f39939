#pragma once

#include <array>
#include <deque>

#include "pager/core/fault/page_ins.h"
#include "pager/policy/prefetcher.h"

namespace farheap {

// Decides which far pages to fetch: those missed, those that will be, and those asked for.
class ReadAhead {
 public:
  ReadAhead(AddressSpaces& spaces, PageStates& states, PageIns& transfers);

  // A fault on a far page. False if it has to be tried again.
  bool Miss(AddressSpace& space, PageNumber number, bool write);
  // A fault on a page that is on its way.
  void LateMiss(AddressSpace& space, PageNumber number, bool write);
  // Fetches the far pages of a range as room allows, up to half the budget.
  void QueuePrefetch(const AddressSpace& space, PageRange pages);
  // Starts to fetch up to `most` far pages of a range, whatever the budget, until buffers are short.
  void FetchNow(AddressSpace& space, PageRange pages, size_t most);
  // Works on the wishes. True if anything happened.
  bool Run();

  void Forget(SpaceId space);
  Prefetcher& prefetcher() { return prefetcher_; }

 private:
  struct Wanted {
    SpaceId space;
    PageRange pages;
    size_t allowance;
  };

  std::span<PageNumber> Predict(AddressSpace& space, PageNumber number, bool late);
  size_t FetchAhead(AddressSpace& space, std::span<PageNumber> pages, bool write);
  // Fetches the next batch of a range and shortens it. Returns how many pages that was.
  size_t FetchNext(AddressSpace& space, PageRange& pages, size_t most);

  AddressSpaces& spaces_;
  PageStates& states_;
  PageIns& page_ins_;
  Prefetcher prefetcher_;
  std::array<PageNumber, Prefetcher::kMaxPages> predicted_{};
  std::deque<Wanted> wishes_;
};

}  // namespace farheap
