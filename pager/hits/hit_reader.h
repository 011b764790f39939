#pragma once

#include <sys/types.h>

#include <memory>
#include <span>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/base/units.h"
#include "common/os/fd.h"
#include "pager/policy/page_use.h"

namespace farheap {

// Reads and clears the accessed bits of another process's pages. Any thread may use it, and a call may wait
// for that process.
class HitReader {
 public:
  static constexpr size_t kMostPages = 8192;

  struct Question {
    const Fd& process;  // A pidfd.
    pid_t pid;
    PageNumber first;
    bool split_huge_pages = false;
    uid_t user = 0;  // Who asks. One user's slow process then holds up few others.
  };

  // By page_idle if the kernel has it, and else by the BPF hook. Both need root.
  static Result<std::unique_ptr<HitReader>> Open();

  virtual ~HitReader() = default;

  virtual HitSource source() const = 0;
  // `uses` comes filled with kUnknown. Returns the processor time that other processes have spent on the
  // answer. Fails only if no later question would be answered either.
  virtual Result<Duration> Read(const Question& question, std::span<PageUse> uses) = 0;
};

Result<std::unique_ptr<HitReader>> OpenPageIdle();
Result<std::unique_ptr<HitReader>> OpenBpfHook();

// Returns what process_madvise does.
long AdviseCold(const Fd& process, PageRange pages);
// Does so if the question asks for it.
void SplitHugePages(const HitReader::Question& question, PageCount pages);

}  // namespace farheap
