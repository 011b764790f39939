#pragma once

#include <map>

#include "common/base/clock.h"
#include "pager/policy/page_key.h"

namespace farheap {

// The pages that threads have been woken for, and may not have used yet. Among many threads one can wait long
// for a core, and its page must not leave meanwhile. A thread shows that it has run by its next fault.
class AwaitedPages {
 public:
  // A thread that has not faulted again by then has probably run.
  static constexpr Duration kLongestWait = std::chrono::milliseconds(200);

  size_t size() const { return until_.size(); }

  void Add(PageKey page, pid_t thread, Time now) {
    NoteFault(page.space, thread);
    by_thread_[{page.space, thread}] = page.page;
    until_[page] = now + kLongestWait;
  }

  void NoteFault(SpaceId space, pid_t thread) {
    if (const auto last = by_thread_.extract({space, thread})) until_.erase({space, last.mapped()});
  }

  bool Has(PageKey page, Time now) const {
    const auto found = until_.find(page);
    return found != until_.end() && now < found->second;
  }

  // Call often. Now and then it forgets the threads whose time is up.
  void Expire(Time now) {
    if (by_thread_.empty() || now < expire_at_) return;
    expire_at_ = now + kLongestWait;
    std::erase_if(until_, [&](const auto& each) { return each.second <= now; });
    std::erase_if(by_thread_,
                  [&](const auto& each) { return !until_.contains({each.first.first, each.second}); });
  }

 private:
  std::map<std::pair<SpaceId, pid_t>, PageNumber> by_thread_;
  std::map<PageKey, Time> until_;
  Time expire_at_;
};

}  // namespace farheap
