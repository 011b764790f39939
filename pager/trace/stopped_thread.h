#pragma once

#include <linux/filter.h>

#include <memory>
#include <optional>
#include <vector>

#include "common/arch/registers.h"
#include "pager/trace/interrupted_calls.h"
#include "pager/trace/process_memory.h"

namespace farheap {

// The code of an error which says that a thread was stopped in a state in which it cannot run the pager's
// code.
inline constexpr int kUnsafeState = EINTR;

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

  pid_t tid() const { return tid_; }
  // The call that it was leaving when it stopped, and what that returns.
  SystemCallState call() const { return {true, registers_.call(), registers_.arguments()}; }
  long result() const { return registers_.result(); }
  // Its seccomp filters, or nothing if this process may not read them.
  std::optional<std::vector<std::vector<sock_filter>>> Filters() const;

  // Has it make these calls, and adds their results to its own. That takes as long as the calls wait. A
  // signal ends them as it would have ended the thread's own call.
  void FinishCall(std::span<const Continuation> rest);
  // These return what the system call does, and -ESRCH if the thread has been killed.
  long Call(long number, const Registers::Arguments& arguments);
  // Starts a thread that blocks all signals. With a stack of zero, `entry` has to find its own.
  long StartThread(uint64_t entry, uint64_t stack, uint64_t argument);

 private:
  StoppedThread(pid_t tid, ProcessMemory& memory, uint64_t code) : tid_(tid), memory_(memory), code_(code) {}

  // Resumes it as `request` says until it stops for a system call, or else for PTRACE_INTERRUPT.
  std::optional<int> Await(bool system_call);
  Status Save();
  Status CheckState() const;
  // `blocked` are the signals that do not interrupt the call. None is delivered.
  long Run(const Registers& registers, uint64_t blocked = UINT64_MAX);

  const pid_t tid_;
  ProcessMemory& memory_;
  const uint64_t code_;
  Registers registers_;
  long added_ = 0;  // To the result in registers_.
  uint64_t signal_mask_ = 0;
  bool saved_ = false;
  bool has_code_ = false;
  bool has_run_ = false;
};

}  // namespace farheap
