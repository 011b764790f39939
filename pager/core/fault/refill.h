#pragma once

#include <map>

#include "pager/core/fault/page_ins.h"

namespace farheap {

// Brings pages back in bulk when a job needs memory that it has given up. Those that left last come first,
// since they were the last in use. Each miss pays for a few more, so the refill ends when the misses do.
class Refill {
 public:
  Refill(JobState& job, PageIns& page_ins) : job_(job), page_ins_(page_ins) {}

  void TurnOn(bool on);
  void OnMiss(const AddressSpace& space);
  // Starts one fetch. True if it got on.
  bool Run();
  void Forget(SpaceId space) { spaces_.erase(space); }

 private:
  // A space is gone over in rounds. Each reaches further back.
  struct Progress {
    PageCount credit;
    uint64_t reach = 1024;  // In evictions before the refill began.
    PageNumber next{};
  };

  bool Continue(AddressSpace& space, Progress& progress);

  JobState& job_;
  PageIns& page_ins_;
  bool on_ = false;
  uint32_t began_at_ = 0;  // In evictions.
  std::map<SpaceId, Progress> spaces_;
};

}  // namespace farheap
