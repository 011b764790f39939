#pragma once

#include <array>
#include <deque>

#include "pager/core/fault/page_ins.h"
#include "pager/policy/prefetcher.h"

namespace farheap {

// Decides which far pages to fetch: those missed, those that will be, and those asked for.
class Fetcher {
 public:
  Fetcher(Spaces& spaces, Ledger& ledger, Transfers& transfers);

  // A fault on a far page. False if it has to be tried again.
  bool Miss(Space& space, PageNumber number, bool write);
  // A fault on a page that is on its way.
  void LateMiss(Space& space, PageNumber number, bool write);
  // Fetches the far pages of a range as room allows, up to half the budget.
  void Wish(const Space& space, PageRange pages);
  // Starts to fetch up to `most` far pages of a range, whatever the budget, until buffers are short.
  void Force(Space& space, PageRange pages, size_t most);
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

  std::span<PageNumber> Predict(Space& space, PageNumber number, bool late);
  size_t FetchAhead(Space& space, std::span<PageNumber> pages, bool write);
  // Fetches the next batch of a range and shortens it. Returns how many pages that was.
  size_t FetchNext(Space& space, PageRange& pages, size_t most);

  Spaces& spaces_;
  Ledger& ledger_;
  Transfers& transfers_;
  Prefetcher prefetcher_;
  std::array<PageNumber, Prefetcher::kMaxPages> predicted_{};
  std::deque<Wanted> wishes_;
};

}  // namespace farheap
