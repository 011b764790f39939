#pragma once

#include <linux/filter.h>
#include <sys/user.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "pager/trace/process_memory.h"

namespace farheap {

// A thread of another process, stopped under ptrace so that it can make system calls for the pager. Its
// signals wait meanwhile. Destroying the object lets it go on where it was, and restarts the system call that
// it was in.
class StoppedThread {
 public:
  // `code` is where in `memory` an InjectedCode may be put.
  static Result<std::unique_ptr<StoppedThread>> Stop(pid_t tid, ProcessMemory& memory, uint64_t code);
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;
  ~StoppedThread();

  // Its seccomp filters, or nothing if this process may not read them.
  std::optional<std::vector<std::vector<sock_filter>>> Filters() const;
  // These return what the system call does, and -ESRCH if the thread has been killed.
  long Call(long number, std::array<uint64_t, 6> arguments);
  // Starts a thread that blocks all signals. With a stack of zero, `entry` has to find its own.
  long StartThread(uint64_t entry, uint64_t stack, uint64_t argument);

 private:
  StoppedThread(pid_t tid, uint64_t code) : tid_(tid), code_(code) {}

  // Resumes it as `request` says until it stops for a system call, or else for PTRACE_INTERRUPT.
  std::optional<int> Await(bool system_call);
  Status Save(ProcessMemory& memory);
  long Run(user_regs_struct registers);

  const pid_t tid_;
  const uint64_t code_;
  user_regs_struct registers_{};
  uint64_t signal_mask_ = 0;
  bool saved_ = false;
  bool has_run_ = false;
};

}  // namespace farheap
