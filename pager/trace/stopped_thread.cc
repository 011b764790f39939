#include "pager/trace/stopped_thread.h"

#include <linux/rseq.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "common/base/format.h"

namespace farheap {
namespace {

constexpr int kSystemCallStop = SIGTRAP | 0x80;
constexpr auto kGetDispatch = static_cast<__ptrace_request>(0x4211);

// Whether syscall user dispatch lets the thread make calls from `code`. Only the thread itself sets its
// selector.
bool MayCallFrom(pid_t tid, const ProcessMemory& memory, ByteRange code) {
  struct {
    uint64_t mode, selector, offset, size;
  } dispatch{};
  if (ptrace(kGetDispatch, tid, sizeof dispatch, &dispatch) != 0) return false;
  // The range that is exempt may wrap round.
  if (dispatch.mode == PR_SYS_DISPATCH_OFF ||
      (code.begin - dispatch.offset < dispatch.size && code.end - dispatch.offset < dispatch.size))
    return true;
  std::byte selector{};
  return dispatch.selector != 0 && memory.Read(dispatch.selector, {&selector, 1}) &&
         selector == std::byte{SYSCALL_DISPATCH_FILTER_ALLOW};
}

// They interrupt a call only while the thread is traced.
uint64_t IgnoredSignals(pid_t tid) {
  const ProcFields status = ProcDirectory::Of(tid).Status();
  uint64_t by_default = 0;
  for (const int signal : {SIGCHLD, SIGCONT, SIGURG, SIGWINCH}) by_default |= uint64_t{1} << (signal - 1);
  return status.Mask("SigIgn") | (by_default & ~status.Mask("SigCgt"));
}

// The kernel would have sent a thread that was stopped in a restartable sequence to that sequence's way out.
void LeaveRestartableSequence(pid_t tid, const ProcessMemory& memory, Registers& registers) {
  __ptrace_rseq_configuration area{};
  if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof area, &area) < 0 || area.rseq_abi_pointer == 0)
    return;
  const auto sequence =
      memory.Get<rseq_cs>(memory.Get<uint64_t>(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)));
  if (registers.position() - sequence.start_ip < sequence.post_commit_offset)
    registers.set_position(sequence.abort_ip);
}

}  // namespace

Result<std::unique_ptr<StoppedThread>> StoppedThread::Stop(pid_t tid, ProcessMemory& memory, uint64_t code) {
  if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) != 0) {
    if (errno == ESRCH) return Error{"it has ended", ESRCH};
    return Error{"it is traced already, or is not yours to trace; end its debugger, or use sudo", EAGAIN};
  }
  std::unique_ptr<StoppedThread> thread(new StoppedThread(tid, memory, code));
  ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  const std::optional<int> signal = thread->Await(false);
  if (!signal) return Error{"it has ended", ESRCH};
  if (*signal != SIGTRAP) return Error{"it is stopped; continue it with 'kill -CONT'", EBUSY};
  if (const Status saved = thread->Save(); !saved) return saved.error();
  return thread;
}

Status StoppedThread::Save() {
  if (!registers_.Load(tid_) || ptrace(PTRACE_GETSIGMASK, tid_, sizeof signal_mask_, &signal_mask_) != 0)
    return Error{"it has ended", ESRCH};
  if (!registers_.IsNative(tid_))
    return Error{"its threads are running 32-bit code; try again when one is not", kUnsafeState};
  if (registers_.result() == -EINTR && FailsWithoutEffect(registers_.call())) {
    registers_.set_result(kRestartUnlessHandled);
    registers_.Store(tid_);
  }
  saved_ = true;
  if (!memory_.Reopen(tid_)) return Error{"it has just executed another program; try again", EAGAIN};
  if (Status safe = CheckState(); !safe) return safe;
  LeaveRestartableSequence(tid_, memory_, registers_);
  has_code_ = memory_.Put(code_, InjectedCode{.saved = registers_.Saved(signal_mask_), .thread = tid_});
  if (!has_code_)
    return SystemError("cannot write to its code", errno, "boot without proc_mem.force_override=never");
  return {};
}

Status StoppedThread::CheckState() const {
  const ByteRange code{code_, code_ + sizeof(InjectedCode)};
  const char* unsafe = registers_.TrapsEachInstruction()   ? "trap after each instruction"
                       : !MayCallFrom(tid_, memory_, code) ? "have their system calls dispatched"
                       : !MayUseDefaultKey(tid_)           ? "have given up the default protection key"
                                                           : nullptr;
  if (unsafe == nullptr) return {};
  return Error{Format("its threads {}; try again when one does not", unsafe), kUnsafeState};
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
  registers_.set_result(registers_.result() + added_);
  if (saved_) registers_.Store(tid_);
  if (has_code_) memory_.Put(code_ + offsetof(InjectedCode, thread), int64_t{0});
  // It fails only for a thread that is being killed, whose parent does not hear of that until it is waited
  // for here.
  if (ptrace(PTRACE_DETACH, tid_, 0, 0) != 0) waitpid(tid_, nullptr, __WALL);
}

// An ordinary wait would use up the signal of a stop, and that would be lost if this process died next.
std::optional<int> StoppedThread::Await(bool system_call) {
  for (siginfo_t stop{}; waitid(P_PID, tid_, &stop, WEXITED | WSTOPPED | WNOWAIT | __WALL) == 0;) {
    if (stop.si_code != CLD_TRAPPED) {
      waitpid(tid_, nullptr, __WALL);
      break;
    }
    const int signal = stop.si_status & 0xff;
    const bool event = stop.si_status >> 8 == PTRACE_EVENT_STOP;
    if (system_call ? signal == kSystemCallStop : event) return signal;
    // Any stop uses up an interrupt.
    if (!system_call) ptrace(PTRACE_INTERRUPT, tid_, 0, 0);
    ptrace(system_call ? PTRACE_SYSCALL : PTRACE_CONT, tid_, 0, event ? 0 : signal);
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

void StoppedThread::FinishCall(std::span<const Continuation> rest) {
  const uint64_t blocked = rest.empty() ? 0 : signal_mask_ | IgnoredSignals(tid_);
  for (const Continuation& call : rest) {
    const long result = Run(
        registers_.ForCall(code_ + InjectedCode::kContinue, call.number, call.arguments, added_), blocked);
    added_ += std::max(result, 0L);
    if (result != call.full_result) return;
  }
}

long StoppedThread::Call(long number, const Registers::Arguments& arguments) {
  return Run(registers_.ForCall(code_ + InjectedCode::kCall, number, arguments, added_));
}

long StoppedThread::StartThread(uint64_t entry, uint64_t stack, uint64_t argument) {
  // Without CLONE_FS, so that the program can still chroot or enter a mount namespace.
  constexpr uint64_t kFlags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES;
  Registers registers = registers_.ForCall(code_ + InjectedCode::kClone, SYS_clone, {kFlags, stack}, added_);
  registers.SetNewThread(entry, argument);
  return Run(registers);
}

long StoppedThread::Run(const Registers& registers, uint64_t blocked) {
  const auto block = [this](uint64_t signals) { ptrace(PTRACE_SETSIGMASK, tid_, sizeof signals, &signals); };
  Registers after;
  do {
    // In this order, the thread never has its signals blocked without being about to unblock them.
    has_run_ = registers.Store(tid_) || has_run_;
    // It stops at the start of the call and at its end.
    for (const uint64_t signals : {UINT64_MAX, blocked}) {
      block(signals);
      if (ptrace(PTRACE_SYSCALL, tid_, 0, 0) != 0 || !Await(true)) return -ESRCH;
    }
    block(UINT64_MAX);
    if (!after.Load(tid_)) return -ESRCH;
  } while (after.result() == kRestartAlways && blocked == UINT64_MAX);
  return after.result();
}

}  // namespace farheap
