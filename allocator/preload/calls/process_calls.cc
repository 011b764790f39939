// libc's functions that make a process, or that take away its chance to attach.

#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pty.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>

#include "allocator/preload/calls/file_calls.h"
#include "allocator/preload/calls/seccomp_calls.h"
#include "allocator/preload/calls/signal_calls.h"
#include "allocator/preload/core_dumps.h"
#include "allocator/preload/loader/next.h"
#include "allocator/runtime/advice.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/remote_writes.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {
namespace {

constexpr int kSetMemoryMerge = 67;

#pragma GCC diagnostic ignored "-Wignored-attributes"
constinit Next<decltype(clone)> next_clone("clone");
constinit Next<decltype(fork)> next_libc_fork("fork");
constinit Next<decltype(forkpty)> next_forkpty("forkpty");
constinit Next<decltype(daemon)> next_daemon("daemon");
constinit Next<decltype(_Fork)> next_fork("_Fork");
constinit Next<decltype(setuid)> next_setuid("setuid");
constinit Next<decltype(seteuid)> next_seteuid("seteuid");
constinit Next<decltype(setreuid)> next_setreuid("setreuid");
constinit Next<decltype(setresuid)> next_setresuid("setresuid");
constinit Onward onward_syscall("syscall", Onward::Form::kTakesNumber);
constinit Onward onward_prctl("prctl");
constinit Onward onward_unshare("unshare");
constinit Onward onward_setns("setns");
constinit Onward onward_chroot("chroot");

long Call(long number, const Arguments& a) { return RawSyscall(number, a[0], a[1], a[2], a[3], a[4], a[5]); }

void AttachWhilePossible() {
  const ProcessLock lock;
  this_process.AttachOrWarn();
}

void BeforeBecoming(uid_t user) {
  if (user != static_cast<uid_t>(-1) && user != geteuid()) AttachWhilePossible();
}

// Where the pager cannot follow a fork, every page comes home first.
bool ForkFits() {
  if (this_process.link().channel() == nullptr || this_process.link().reply().follows_forks) return true;
  const ProcessLock lock;
  return this_process.link().Ask(RequestKind::kCheckRoomForFork) != ENOMEM;
}

template <typename Fork>
long AroundFork(Process::Child child, Fork fork) {
  this_process.BeforeFork();
  const long result = fork();
  if (result == 0) {
    this_process.AfterForkInChild(child);
  } else {
    this_process.AfterForkInParent();
  }
  return result;
}

long RawFork(long number, const Arguments& a, uint64_t flags) {
  if ((flags & CLONE_VM) != 0) return Call(number, a);
  if (!ForkFits()) return -ENOMEM;
  return AroundFork(Process::Child::kRaw, [&] { return Call(number, a); });
}

// `kinds` are the namespaces to be entered, or zero if they are not known.
long ChangeNamespaces(long number, const Arguments& a, long kinds, Onward& onward) {
  constexpr long kNeedOneThread = CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
  // The pager may be out of reach afterwards, and after CLONE_NEWPID no thread can be started.
  if ((kinds & kNeedOneThread) == 0 && (kinds == 0 || (kinds & (CLONE_NEWNET | CLONE_NEWPID)) != 0)) {
    AttachWhilePossible();
  }
  const long result = onward(number, a);
  if ((result != -EINVAL && result != -EUSERS) || this_process.link().channel() == nullptr) return result;
  // The kernel may have refused because of the agent's thread.
  const ProcessLock lock;
  return this_process.WithoutAgent([&] { return Call(number, a); });
}

void BeforeThreadExit(int status) {
  AgentChannel* channel = this_process.link().channel();
  if (channel == nullptr) return;
  if (InStrictMode()) {
    // The lock needs system calls, and the pager is watching the threads already.
    channel->thread_exit_status = status;
    return;
  }
  const ProcessLock lock;
  this_process.ExpectThreadExit(status);
}

long Syscall(long number, const Arguments& a, Onward& onward) {
  void* address = reinterpret_cast<void*>(a[0]);
  const auto size = static_cast<size_t>(a[1]);
  const auto as_int = [&](size_t i) { return static_cast<int>(a[i]); };
  switch (number) {
    case SYS_mmap:
      return Map(address, size, as_int(2), as_int(3), as_int(4), a[5], Caller::kSyscall);
    case SYS_munmap:
      return Unmap(address, size, Caller::kSyscall);
    case SYS_mremap:
      return Remap(address, size, static_cast<size_t>(a[2]), as_int(3), reinterpret_cast<void*>(a[4]),
                   Caller::kSyscall);
    case SYS_mprotect:
      return Protect(address, size, as_int(2), -1);
    case SYS_pkey_mprotect:
      return Protect(address, size, as_int(2), as_int(3));
    case SYS_madvise:
      return Advise(address, size, as_int(2), Caller::kSyscall);
    case SYS_process_madvise:
      return AdviseProcess(as_int(0), reinterpret_cast<const iovec*>(a[1]), static_cast<size_t>(a[2]),
                           as_int(3), static_cast<unsigned>(a[4]));
    case SYS_open:
    case SYS_openat:
    case SYS_openat2:
    case SYS_fcntl:
    case SYS_setsockopt:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_pidfd_getfd:
    case SYS_open_by_handle_at:
      return CallOnDescriptor(number, a, onward);
    case SYS_mlockall:
      return LockAll(as_int(0));
    case SYS_process_vm_writev: {
      const RemoteWrite write(reinterpret_cast<const iovec*>(a[3]), static_cast<size_t>(a[4]));
      return onward(number, a);
    }
    case SYS_fork:
      return RawFork(number, a, 0);
    case SYS_clone:
      return RawFork(number, a, static_cast<uint64_t>(a[0]));
    case SYS_clone3:
      // Programs probe for the call with arguments that cannot be read.
      if (size < CLONE_ARGS_SIZE_VER0 || static_cast<uintptr_t>(a[0]) + kPageSize < 2 * kPageSize) break;
      return RawFork(number, a, static_cast<const clone_args*>(address)->flags);
    case SYS_unshare:
      return as_int(0) == 0 ? onward(number, a) : ChangeNamespaces(number, a, as_int(0), onward);
    case SYS_setns:
      return ChangeNamespaces(number, a, as_int(1), onward);
    case SYS_prlimit64:
    case SYS_getrlimit:
    case SYS_setrlimit: {
      const long result = onward(number, a);
      if (result == 0 && number == SYS_setrlimit) AfterLimitCall(0, as_int(0), true, nullptr);
      if (result == 0 && number == SYS_getrlimit)
        AfterLimitCall(0, as_int(0), false, reinterpret_cast<rlimit*>(a[1]));
      if (result == 0 && number == SYS_prlimit64)
        AfterLimitCall(as_int(0), as_int(1), a[2] != 0, reinterpret_cast<rlimit*>(a[3]));
      return result;
    }
    case SYS_rt_sigaction:
      if (a[1] != 0) NoteSignalMayBeHandled(as_int(0));
      break;
    case SYS_exit:
      BeforeThreadExit(W_EXITCODE(as_int(0) & 0xff, 0));
      break;
    case SYS_shmat:
      return AttachShared(as_int(0), reinterpret_cast<void*>(a[1]), as_int(2));
    case SYS_prctl:
      if (as_int(0) == kSetMemoryMerge) return SetMemoryMerge(a);
      if (as_int(0) == PR_SET_SECCOMP && a[1] == SECCOMP_MODE_FILTER)
        return InstallFilter(number, a, false, onward);
      if (as_int(0) == PR_SET_SECCOMP && a[1] == SECCOMP_MODE_STRICT)
        return EnterStrictMode(number, a, onward);
      break;
    case SYS_seccomp:
      if (as_int(0) == SECCOMP_SET_MODE_FILTER)
        return InstallFilter(number, a, (a[1] & SECCOMP_FILTER_FLAG_TSYNC) != 0, onward);
      if (as_int(0) == SECCOMP_SET_MODE_STRICT && a[1] == 0 && a[2] == 0)
        return EnterStrictMode(number, a, onward);
      break;
    case SYS_chroot:
    case SYS_pivot_root:
      AttachWhilePossible();
      break;
    default:
      break;
  }
  return onward(number, a);
}

int Outcome(long number, const Arguments& a, Onward& onward) {
  return static_cast<int>(WithErrno(Syscall(number, a, onward)));
}

Arguments Collect(long first, va_list rest) {
  Arguments a{first};
  for (size_t i = 1; i < a.size(); ++i) a[i] = va_arg(rest, long);
  return a;
}

struct CloneEntry {
  int (*run)(void*);
  void* argument;
};

int EnterClone(void* entry) {
  this_process.AfterForkInChild(Process::Child::kRaw);
  const auto [run, argument] = *static_cast<CloneEntry*>(entry);
  return run(argument);
}

}  // namespace
}  // namespace farheap

extern "C" {

long syscall(long number, ...) noexcept {
  va_list rest;
  va_start(rest, number);
  const long first = va_arg(rest, long);
  const farheap::Arguments arguments = farheap::Collect(first, rest);
  va_end(rest);
  return farheap::WithErrno(farheap::Syscall(number, arguments, farheap::onward_syscall));
}

int prctl(int option, ...) noexcept {
  va_list rest;
  va_start(rest, option);
  const farheap::Arguments arguments = farheap::Collect(option, rest);
  va_end(rest);
  return farheap::Outcome(SYS_prctl, arguments, farheap::onward_prctl);
}

int unshare(int flags) noexcept { return farheap::Outcome(SYS_unshare, {flags}, farheap::onward_unshare); }
int setns(int fd, int kinds) noexcept {
  return farheap::Outcome(SYS_setns, {fd, kinds}, farheap::onward_setns);
}
int chroot(const char* path) noexcept {
  return farheap::Outcome(SYS_chroot, {farheap::SyscallWord(path)}, farheap::onward_chroot);
}

pid_t fork() noexcept {
  return farheap::ForkFits() ? farheap::next_libc_fork.get()()
                             : static_cast<pid_t>(farheap::WithErrno(-ENOMEM));
}

// These two fork inside the C library.
int forkpty(int* master, char* name, const termios* modes, const winsize* size) noexcept {
  return farheap::ForkFits() ? farheap::next_forkpty.get()(master, name, modes, size)
                             : static_cast<int>(farheap::WithErrno(-ENOMEM));
}
int daemon(int keep_directory, int keep_descriptors) noexcept {
  return farheap::ForkFits() ? farheap::next_daemon.get()(keep_directory, keep_descriptors)
                             : static_cast<int>(farheap::WithErrno(-ENOMEM));
}

pid_t _Fork() noexcept {  // NOLINT(bugprone-reserved-identifier): the C library's name.
  if (!farheap::ForkFits()) return static_cast<pid_t>(farheap::WithErrno(-ENOMEM));
  return static_cast<pid_t>(farheap::AroundFork(farheap::Process::Child::kOfLibc, farheap::next_fork.get()));
}

int clone(int (*run)(void*), void* stack, int flags, void* argument, ...) noexcept {
  va_list rest;
  va_start(rest, argument);
  auto* parent_tid = va_arg(rest, pid_t*);
  void* tls = va_arg(rest, void*);
  auto* child_tid = va_arg(rest, pid_t*);
  va_end(rest);
  auto* next = farheap::next_clone.get();
  if ((flags & CLONE_CHILD_CLEARTID) != 0) farheap::KeepAsStack(child_tid, sizeof *child_tid);
  if ((flags & CLONE_VM) != 0 || run == nullptr)
    return next(run, stack, flags, argument, parent_tid, tls, child_tid);
  if (!farheap::ForkFits()) return static_cast<int>(farheap::WithErrno(-ENOMEM));
  farheap::CloneEntry entry{run, argument};
  return static_cast<int>(farheap::AroundFork(farheap::Process::Child::kRaw, [&] {
    return next(farheap::EnterClone, stack, flags, &entry, parent_tid, tls, child_tid);
  }));
}

int setuid(uid_t user) noexcept {
  farheap::BeforeBecoming(user);
  return farheap::next_setuid.get()(user);
}

int seteuid(uid_t user) noexcept {
  farheap::BeforeBecoming(user);
  return farheap::next_seteuid.get()(user);
}

int setreuid(uid_t real, uid_t effective) noexcept {
  farheap::BeforeBecoming(effective);
  return farheap::next_setreuid.get()(real, effective);
}

int setresuid(uid_t real, uid_t effective, uid_t saved) noexcept {
  farheap::BeforeBecoming(effective);
  return farheap::next_setresuid.get()(real, effective, saved);
}
}
