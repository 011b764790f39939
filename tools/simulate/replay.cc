#include "tools/simulate/replay.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "pager/policy/heat_policy.h"
#include "pager/policy/prefetcher.h"

namespace farheap::simulate {
namespace {

bool Adjacent(PageNumber a, PageNumber b) { return a + 1 == b || b + 1 == a; }

class ModelPager {
 public:
  ModelPager(size_t span, size_t budget, Prefetch prefetch)
      : pages_(span), budget_(budget), prefetch_(prefetch), policy_(budget) {
    prefetcher_.SetCapacity(budget);
  }

  void Apply(Access access) {
    Page& page = pages_[access.page];
    if (access.kind == Kind::kFree) {
      if (page.state == State::kLocal) policy_.Forget(page.frame);
      page = {};
      return;
    }
    const bool write = access.kind == Kind::kWrite;
    if (page.state == State::kUntouched) {
      Install(access.page, Admission::kFirstTouch, false);
      page.dirty = true;
    } else if (page.state == State::kRemote) {
      Miss(access.page, write);
    } else if (write && !page.dirty && !page.writable) {
      policy_.Touch(page.frame);
    }
    page.dirty = page.dirty || write;
    if (std::exchange(page.unused, false)) ++traffic_.prefetched_used;
  }

  void ResetTraffic() { traffic_ = {}; }
  Outcome outcome() const { return {traffic_, prefetcher_.pages_used(), policy_.miss_curve()}; }

 private:
  enum class State : uint8_t { kUntouched, kLocal, kRemote };

  struct Page {
    EvictionHistory history;
    FrameId frame{};
    State state = State::kUntouched;
    bool dirty = false;
    bool writable = false;  // Installed so, or if far, written during its last stay. Its writes go unseen.
    bool unused = false;    // Prefetched, and not accessed since.
  };

  void Miss(PageNumber missed, bool write) {
    ++traffic_.misses;
    Install(missed, Admission::kMiss, write);
    if (prefetch_ == Prefetch::kOff) return;
    const size_t count = prefetcher_.OnMiss({.page = missed}, false, ahead_);
    size_t issued = 0;
    PageNumber previous = missed;
    for (const PageNumber page : std::span(ahead_).first(count)) {
      if (page >= pages_.size() || pages_[page].state != State::kRemote) continue;
      if (!Adjacent(page, previous) && !Adjacent(page, missed)) ++traffic_.prefetched_runs;
      Install(page, Admission::kPrefetch, write);
      previous = page;
      ++issued;
    }
    prefetcher_.Issued(issued);
    traffic_.prefetched += issued;
  }

  void Install(PageNumber number, Admission admission, bool write) {
    if (policy_.candidates() == budget_) EvictBatch();
    Page& page = pages_[number];
    page = {.frame = policy_.Admit({.page = number}, admission, page.history),
            .state = State::kLocal,
            .writable = write || page.writable,
            .unused = admission == Admission::kPrefetch};
  }

  void EvictBatch() {
    PageNumber previous = 0;
    for (size_t left = std::clamp<size_t>(budget_ / 128, 32, 256); left > 0; --left) {
      const std::optional<FrameId> victim = policy_.TakeVictim();
      if (!victim) return;
      const PageNumber number = policy_.key(*victim).page;
      ++traffic_.evicted;
      if (!Adjacent(number, std::exchange(previous, number))) ++traffic_.evicted_runs;
      const bool dirty = pages_[number].dirty;
      if (dirty) ++traffic_.written;
      pages_[number] = {.history = policy_.Evicted(*victim), .state = State::kRemote, .writable = dirty};
    }
  }

  std::vector<Page> pages_;
  size_t budget_;
  Prefetch prefetch_;
  EvictionPolicy policy_;
  Prefetcher prefetcher_;
  std::array<PageNumber, Prefetcher::kMaxPages> ahead_{};
  Traffic traffic_;
};

}  // namespace

Outcome Replay(const Trace& trace, size_t budget_pages, Prefetch prefetch) {
  ModelPager pager(trace.span, budget_pages, prefetch);
  for (size_t i = 0; i < trace.accesses.size(); ++i) {
    if (i == trace.warm_up) pager.ResetTraffic();
    pager.Apply(trace.accesses[i]);
  }
  return pager.outcome();
}

}  // namespace farheap::simulate
