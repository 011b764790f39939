#pragma once

#include "allocator/agent/agent_kernel.h"
#include "allocator/agent/orders.h"

namespace farheap {

// Evicts by write-protecting a page, copying it and dropping it. That works where a move does not, but it
// cannot see pins. The caller holds the process's mapping lock.
class DropEvictor {
 public:
  DropEvictor(AgentKernel& kernel, AgentChannel& channel) : kernel_(kernel), channel_(channel) {}

  void Evict(Orders orders) {
    kernel_.WatchPager(true);
    while (!orders.empty()) {
      const Orders run = PendingRun(orders);
      if (!Drop(run)) {
        for (Order& order : run) Drop({&order, 1});
      }
      orders = orders.subspan(std::max<size_t>(run.size(), 1));
    }
    kernel_.WatchPager(false);
  }

 private:
  // False if the run has to be tried page by page.
  bool Drop(Orders wanted) {
    Orders run = Take(wanted, by_agent::kStartCopy);
    if (const long error = run.empty() ? 0 : Save(run); error != 0) {
      TakeEach(run, wanted.size() > 1  ? by_agent::kTryAgain
                    : error == -EAGAIN ? by_agent::kSkip
                                       : by_agent::kKeep);
      return false;
    }
    const bool whole = run.size() == wanted.size();
    // The pager may have cancelled any of them meanwhile, to let a write through.
    while (!run.empty()) {
      const Orders saved = Take(run, by_agent::kFinishCopy);
      if (!saved.empty()) kernel_.Drop(BytesOf(saved));
      TakeEach(saved, by_agent::kFinishDrop);
      run = run.subspan(std::max<size_t>(saved.size(), 1));
    }
    return whole;
  }

  long Save(Orders run) {
    const long error = kernel_.WriteProtect(BytesOf(run));
    if (error != 0 || std::ranges::none_of(run, [](const Order& order) { return order.dirty; })) return error;
    return kernel_.Read(BytesOf(run), ContentsOf(channel_, run[0]));
  }

  AgentKernel& kernel_;
  AgentChannel& channel_;
};

}  // namespace farheap
