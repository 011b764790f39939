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

  void Forbid(pid_t pid) const {
    if (const rlimit limit = Read(pid); limit.rlim_cur != kNoDump && MayDump(limit)) Set(pid, limit, kNoDump);
  }

  void Allow(pid_t pid) const {
    if (const rlimit limit = Read(pid); limit.rlim_cur == kNoDump) Set(pid, limit, Intended(limit));
  }

  // The soft limit that the program means to have. If the known one allows no dump, it has been raised since,
  // and the hard limit is the best guess.
  rlim_t Intended(rlimit limit) const {
    if (limit.rlim_cur != kNoDump) return limit.rlim_cur;
    return known != 0 || piped ? std::min(known, limit.rlim_max) : limit.rlim_max;
  }

  rlim_t known = 0;    // An earlier soft limit, of the process or of an ancestor.
  bool piped = false;  // Dumps go to a program, which gets them even if the limit is zero.

 private:
  static void Set(pid_t pid, rlimit limit, rlim_t soft) {
    limit.rlim_cur = std::min(soft, limit.rlim_max);
    RawSyscall(SYS_prlimit64, pid, RLIMIT_CORE, &limit, nullptr);
  }
};

}  // namespace farheap
