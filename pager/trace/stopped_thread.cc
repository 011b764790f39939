#include "pager/trace/stopped_thread.h"

#include <linux/rseq.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/arch/injected_code.h"

namespace farheap {
namespace {

// The results by which the kernel notes that a call is to be restarted. No program sees them.
constexpr long kRestart = -512;
constexpr long kRestartAlways = -513;
constexpr long kRestartUnlessHandled = -514;
constexpr long kRestartFromBlock = -516;
constexpr uint64_t kNoCall = UINT64_MAX;
constexpr int kSystemCallStop = SIGTRAP | 0x80;

// A stop makes these fail with EINTR, although they have done nothing. The socket calls do so if they have a
// timeout.
constexpr uint64_t kNotRestarted[] = {
    SYS_epoll_wait,   SYS_epoll_pwait,    SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,    SYS_semtimedop,
    SYS_io_getevents, SYS_io_uring_enter, SYS_read,         SYS_readv,           SYS_recvfrom, SYS_recvmsg,
    SYS_recvmmsg,     SYS_accept,         SYS_accept4,      SYS_connect,         SYS_write,    SYS_writev,
    SYS_sendto,       SYS_sendmsg,        SYS_sendmmsg};

// The kernel would have sent a thread that was stopped in a restartable sequence to that sequence's way out.
void LeaveRestartableSequence(pid_t tid, const ProcessMemory& memory, user_regs_struct& registers) {
  __ptrace_rseq_configuration area{};
  if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof area, &area) < 0 || area.rseq_abi_pointer == 0)
    return;
  const auto sequence =
      memory.Get<rseq_cs>(memory.Get<uint64_t>(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)));
  if (registers.rip - sequence.start_ip < sequence.post_commit_offset) registers.rip = sequence.abort_ip;
}

// What the thread loads if the pager dies. The kernel then restarts no call, so this does.
InjectedCode::Saved SavedWithRestart(user_regs_struct r, uint64_t signal_mask) {
  const auto result = static_cast<long>(r.rax);
  if (r.orig_rax != kNoCall && (result == kRestart || result == kRestartAlways ||
                                result == kRestartUnlessHandled || result == kRestartFromBlock)) {
    r.rax = result == kRestartFromBlock ? SYS_restart_syscall : r.orig_rax;
    r.rip -= 2;
  }
  return {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.r8,
          r.r9,  r.r10, r.r11, r.r12, r.r13, r.rip, signal_mask};
}

}  // namespace

Result<std::unique_ptr<StoppedThread>> StoppedThread::Stop(pid_t tid, ProcessMemory& memory, uint64_t code) {
  if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) != 0) {
    if (errno == ESRCH) return Error{"it has ended", ESRCH};
    return Error{"it is traced already, or is not yours to trace; end its debugger, or use sudo", EPERM};
  }
  std::unique_ptr<StoppedThread> thread(new StoppedThread(tid, code));
  ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  const std::optional<int> signal = thread->Await(false);
  if (!signal) return Error{"it has ended", ESRCH};
  if (*signal != SIGTRAP) return Error{"it is stopped; continue it with 'kill -CONT'", EBUSY};
  if (const Status saved = thread->Save(memory); !saved) return saved.error();
  return thread;
}

Status StoppedThread::Save(ProcessMemory& memory) {
  if (ptrace(PTRACE_GETREGS, tid_, 0, &registers_) != 0 ||
      ptrace(PTRACE_GETSIGMASK, tid_, sizeof signal_mask_, &signal_mask_) != 0)
    return Error{"it has ended", ESRCH};
  if (!memory.Reopen()) return Error{"it has just executed another program; try again", EAGAIN};
  if (static_cast<long>(registers_.rax) == -EINTR &&
      std::ranges::count(kNotRestarted, registers_.orig_rax) > 0)
    registers_.rax = static_cast<uint64_t>(kRestartUnlessHandled);
  LeaveRestartableSequence(tid_, memory, registers_);
  saved_ = true;
  if (!memory.Put(code_, InjectedCode{.saved = SavedWithRestart(registers_, signal_mask_)}))
    return SystemError("cannot write to its code", errno, "boot without proc_mem.force_override=never");
  return {};
}

StoppedThread::~StoppedThread() {
  if (has_run_) {
    // The kernel restarts a call only on its way through the delivery of signals, which is where this stop
    // is.
    ptrace(PTRACE_INTERRUPT, tid_, 0, 0);
    ptrace(PTRACE_CONT, tid_, 0, 0);
    if (!Await(false)) return;
    ptrace(PTRACE_SETSIGMASK, tid_, sizeof signal_mask_, &signal_mask_);
  }
  if (saved_) ptrace(PTRACE_SETREGS, tid_, 0, &registers_);
  // It fails only for a thread that is being killed, whose parent does not hear of that until it is waited
  // for here.
  if (ptrace(PTRACE_DETACH, tid_, 0, 0) != 0) waitpid(tid_, nullptr, __WALL);
}

std::optional<int> StoppedThread::Await(bool system_call) {
  for (int status = 0; waitpid(tid_, &status, __WALL) == tid_ && WIFSTOPPED(status);) {
    const bool event = status >> 16 == PTRACE_EVENT_STOP;
    if (system_call ? WSTOPSIG(status) == kSystemCallStop : event) return WSTOPSIG(status);
    // Any stop uses up an interrupt.
    if (!system_call) ptrace(PTRACE_INTERRUPT, tid_, 0, 0);
    ptrace(system_call ? PTRACE_SYSCALL : PTRACE_CONT, tid_, 0, event ? 0 : WSTOPSIG(status));
  }
  return std::nullopt;
}

std::optional<std::vector<std::vector<sock_filter>>> StoppedThread::Filters() const {
  std::vector<std::vector<sock_filter>> filters;
  while (true) {
    std::vector<sock_filter> filter(BPF_MAXINSNS);
    const long size = ptrace(PTRACE_SECCOMP_GET_FILTER, tid_, filters.size(), filter.data());
    if (size < 0) return errno == ENOENT ? std::optional(filters) : std::nullopt;
    filter.resize(static_cast<size_t>(size));
    filters.push_back(std::move(filter));
  }
}

long StoppedThread::Call(long number, std::array<uint64_t, 6> arguments) {
  user_regs_struct registers = registers_;
  registers.rip = code_ + InjectedCode::kCall;
  registers.rax = static_cast<uint64_t>(number);
  size_t next = 0;
  for (auto* place :
       {&registers.rdi, &registers.rsi, &registers.rdx, &registers.r10, &registers.r8, &registers.r9})
    *place = arguments[next++];
  return Run(registers);
}

long StoppedThread::StartThread(uint64_t entry, uint64_t stack, uint64_t argument) {
  user_regs_struct registers = registers_;
  registers.rip = code_ + InjectedCode::kClone;
  registers.rax = SYS_clone;
  // Without CLONE_FS, so that the program can still chroot or enter a mount namespace.
  registers.rdi = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES;
  registers.rsi = stack;
  registers.r12 = entry;
  registers.r13 = argument;
  return Run(registers);
}

long StoppedThread::Run(user_regs_struct registers) {
  registers.orig_rax = kNoCall;
  const uint64_t all_signals = UINT64_MAX;
  user_regs_struct after{.rax = static_cast<uint64_t>(kRestartAlways)};
  while (static_cast<long>(after.rax) == kRestartAlways) {
    // In this order, the thread never has its signals blocked without being about to unblock them.
    has_run_ = ptrace(PTRACE_SETREGS, tid_, 0, &registers) == 0 || has_run_;
    ptrace(PTRACE_SETSIGMASK, tid_, sizeof all_signals, &all_signals);
    // It stops at the start of the call and at its end.
    for (int stop = 0; stop < 2; ++stop) {
      if (ptrace(PTRACE_SYSCALL, tid_, 0, 0) != 0 || !Await(true)) return -ESRCH;
    }
    if (ptrace(PTRACE_GETREGS, tid_, 0, &after) != 0) return -ESRCH;
  }
  return static_cast<long>(after.rax);
}

}  // namespace farheap
