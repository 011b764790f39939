#include "pager/hits/hit_reader.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "common/arch/raw_syscall.h"

namespace farheap {

Result<std::unique_ptr<HitReader>> HitReader::Open() {
  Result<std::unique_ptr<HitReader>> page_idle = OpenPageIdle();
  return page_idle ? std::move(page_idle) : OpenBpfHook();
}

long AdviseCold(const Fd& process, PageRange pages) {
  const iovec range{reinterpret_cast<void*>(AddressOf(pages.begin)), pages.size().bytes()};
  return RawSyscall(SYS_process_madvise, process.get(), &range, 1, MADV_COLD, 0);
}

// The kernel splits a huge page when it is given advice for a part of it.
void SplitHugePages(const HitReader::Question& question, PageCount pages) {
  for (PageCount at; question.split_huge_pages && at < pages; at += PageCount(kPageTableSpan / kPageSize))
    AdviseCold(question.process, OnePage(question.first + at));
}

}  // namespace farheap
