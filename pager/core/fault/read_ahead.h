#pragma once

#include <array>
#include <deque>
#include <vector>

#include "pager/core/fault/passes.h"
#include "pager/core/fault/refill.h"

namespace farheap {

// Decides which remote pages to fetch: those missed, those that the policy expects, and those asked for.
class ReadAhead {
 public:
  ReadAhead(JobState& job, PrefetchPolicy& policy, PageIns& page_ins)
      : job_(job), policy_(policy), page_ins_(page_ins), passes_(job), refill_(job, page_ins) {}

  Passes& passes() { return passes_; }
  Refill& refill() { return refill_; }

  // A fault on a remote page. Fetches it with the neighbours that are needed at once. Says what kind of pass
  // it belongs to, or nothing if buffers are short.
  std::optional<Pass> OnMiss(AddressSpace& space, const PageMiss& miss, bool write);
  // A fault on a page that is on its way.
  Pass OnLateMiss(AddressSpace& space, const PageMiss& miss, bool write);
  // Fetches the rest of what those faults led the policy to expect. The caller first serves the faults, so
  // that they do not wait for this. True if there was any.
  bool FetchExpected();
  PageCount expected() const { return PageCount(expected_pages_.size()); }
  // Fetches the remote pages of a range as room allows, and has the policy hold it, up to half the budget.
  void QueuePrefetch(AddressSpace& space, PageRange pages);
  // Starts to fetch up to `most` remote pages of a range, whatever the budget, until buffers are short.
  void FetchNow(AddressSpace& space, PageRange pages, PageCount most);
  // Works on the queue and the refill. True if anything happened.
  bool Run();
  void Forget(SpaceId space);

 private:
  struct Queued {
    SpaceId space;
    PageRange pages;
  };

  struct Expected {
    SpaceId space;
    PageIns::Purpose purpose;
    size_t count;  // Of its pages in `expected_pages_`.
  };

  struct Prediction {
    std::span<PageNumber> ahead;
    Pass pass;
    PageIns::Purpose purpose;  // For the pages ahead.
  };

  Prediction Predict(AddressSpace& space, const PageMiss& miss, bool write);
  void Expect(const AddressSpace& space, std::span<const PageNumber> pages, PageIns::Purpose purpose);
  void FetchAhead(AddressSpace& space, std::span<PageNumber> pages, PageIns::Purpose purpose);
  bool RunQueue();
  // Fetches the next batch of a range and shortens it. Returns how many pages that was.
  PageCount FetchNext(AddressSpace& space, PageRange& pages, PageCount most, bool hinted);

  JobState& job_;
  PrefetchPolicy& policy_;
  PageIns& page_ins_;
  Passes passes_;
  Refill refill_;
  std::array<PageNumber, PrefetchPolicy::kMaxPages> predicted_{};
  std::vector<PageNumber> batch_;
  std::vector<Expected> expected_;
  std::vector<PageNumber> expected_pages_;
  std::deque<Queued> queue_;
};

}  // namespace farheap
