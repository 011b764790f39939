#pragma once

// The kernel writes far pages to a core dump as zeros. So while a process may have far pages, its soft limit
// on core dumps is one byte. The kernel then makes no dump, neither into a file nor into a pipe.

#include <sys/resource.h>

#include <algorithm>
#include <cstdint>

#include "common/arch/raw_syscall.h"

namespace farheap {

inline constexpr rlim_t kNoDump = 1;

// A `pid` of zero is the caller.
struct CoreLimit {
  // Zeros if it cannot be read.
  static rlimit Read(pid_t pid) {
    rlimit limit{};
    RawSyscall(SYS_prlimit64, pid, RLIMIT_CORE, nullptr, &limit);
    return limit;
  }

  bool MayDump(rlimit limit) const { return limit.rlim_cur != 0 || piped; }

  // Returns the limit that it has replaced, or kNoDump if it has changed nothing.
  rlim_t Forbid() const {
    const rlimit limit = Read(0);
    if (limit.rlim_cur == kNoDump || !MayDump(limit)) return kNoDump;
    Set(0, limit, kNoDump);
    return limit.rlim_cur;
  }

  void Allow(pid_t pid) const {
    if (const rlimit limit = Read(pid); limit.rlim_cur == kNoDump) Set(pid, limit, Intended(limit));
  }

  // The soft limit that the program means to have.
  rlim_t Intended(rlimit limit) const {
    return limit.rlim_cur != kNoDump ? limit.rlim_cur : std::min(known, limit.rlim_max);
  }

  rlim_t known = 0;    // The soft limit that kNoDump has replaced.
  bool piped = false;  // Dumps go to a program, which gets them even if the limit is zero.

 private:
  static void Set(pid_t pid, rlimit limit, rlim_t soft) {
    limit.rlim_cur = std::min(soft, limit.rlim_max);
    RawSyscall(SYS_prlimit64, pid, RLIMIT_CORE, &limit, nullptr);
  }
};

}  // namespace farheap
