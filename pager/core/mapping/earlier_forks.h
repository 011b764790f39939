#pragma once

#include <array>
#include <map>

#include "pager/core/state/job_state.h"

namespace farheap {

// Charges found pages, and gives one frame to those that a fork has shared before the job began.
//
// The kernel says whether a page is shared, but not with whom. Two processes that have a shared page at the
// same address are taken to have the same one. A mistake costs room and no byte, because each process evicts
// its own copy.
//
// It remembers what the kernel has said, so use an object for one batch only.
class EarlierForks {
 public:
  explicit EarlierForks(JobState& job) : job_(job) {}

  // The page is uncharged.
  void Charge(AddressSpace& space, PageNumber number, Admission admission);

 private:
  static constexpr size_t kBlockPages = 512;

  bool IsFarAnywhere(PageNumber number) const;
  bool IsShared(AddressSpace& space, PageNumber number);
  // The next write has to fault, so that its copy is charged.
  static void ProtectLater(AddressSpace& space, PageNumber number);

  JobState& job_;
  PageNumber block_{};
  std::map<SpaceId, std::array<bool, kBlockPages>> shared_;  // Of `block_`.
  std::vector<AddressSpace*> sharers_;
};

}  // namespace farheap
