#pragma once

#include <cstdint>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "pager/core/ports.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {

// What userfaultfd offers this process on this kernel.
struct KernelSupport {
  // Which of its user's processes Yama lets this process trace.
  enum class Tracing : uint8_t { kAll, kThoseThatAsk, kNone };

  uint64_t features = 0;  // For UFFDIO_API.
  bool follows_forks =
      false;  // Needs CAP_SYS_PTRACE or the host service. Without it, fork first brings every page home.
  bool can_move = false;     // Linux 6.8. Without it, pinned pages cannot be told from others.
  bool has_markers = false;  // The kernel keeps markers, and shows them, as the core needs.
  bool fill_replaces_guard = false;
  bool may_trace = false;  // The pager may hold a process's threads.
  Tracing tracing = Tracing::kAll;
  bool dumps_are_piped = false;
  std::string deadly_trace_call;  // For which this process's seccomp filter kills, if any.

  KernelTraits traits() const { return {can_move, has_markers && can_move, fill_replaces_guard}; }
  bool has_own_fork_events() const { return (features & UFFD_FEATURE_EVENT_FORK) != 0; }
  // Empty if memory that no preload has seen can be paged. Otherwise the reason and the cure.
  std::string WhyNotWithoutPreload() const;
};

// Fails, with the cause and the cure, if this process cannot page at all.
Result<KernelSupport> ProbeKernel();

// A new userfaultfd for this process's own memory.
Result<Fd> OpenUserfault();

// From now on, OpenUserfaultDevice gives copies of this.
void UseLentDevice(Fd device);
// /dev/userfaultfd, or nothing if it is missing or forbidden.
Fd OpenUserfaultDevice();

}  // namespace farheap
