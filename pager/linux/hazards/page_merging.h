#pragma once

#include <vector>

#include "common/os/fd.h"

namespace farheap {

// Watches KSM, whose merging loses a page's write protection on some kernels. Any process can ask for it by a
// call that the preload does not see.
class PageMerging {
 public:
  PageMerging();

  // False only if KSM has never run on this host.
  bool MayHaveRun();

 private:
  std::vector<Fd> counters_;  // Each reads as zero until it runs.
  bool may_have_run_ = false;
};

}  // namespace farheap
