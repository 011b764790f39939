#include "pager/linux/hazards/page_merging.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

namespace farheap {
namespace {

Fd OpenCounter(const char* path) { return Fd(open(path, O_RDONLY | O_CLOEXEC)); }

}  // namespace

PageMerging::PageMerging() {
  // A kernel without KSM does not know this advice.
  if (madvise(nullptr, 0, MADV_UNMERGEABLE) != 0 && errno == EINVAL) return;
  counters_.push_back(OpenCounter("/sys/kernel/mm/ksm/run"));
  // From Linux 6.6. It also counts a scan that was stopped halfway.
  Fd scanned = OpenCounter("/sys/kernel/mm/ksm/pages_scanned");
  counters_.push_back(scanned ? std::move(scanned) : OpenCounter("/sys/kernel/mm/ksm/full_scans"));
}

bool PageMerging::MayHaveRun() {
  const auto is_zero = [](const Fd& counter) {
    char digit = 0;
    return pread(counter.get(), &digit, 1, 0) == 1 && digit == '0';
  };
  return may_have_run_ = may_have_run_ || !std::ranges::all_of(counters_, is_zero);
}

}  // namespace farheap
