#pragma once

// System calls that farheap makes. A seccomp filter must not kill for them.

#include <sys/syscall.h>

#include <cstdint>

namespace farheap {

struct SystemCall {
  uint32_t number;
  const char* name;
};

#define FARHEAP_CALL(name) \
  SystemCall { SYS_##name, #name }

// To start and run an agent.
inline constexpr SystemCall kAgentCalls[] = {FARHEAP_CALL(getpid),
                                             FARHEAP_CALL(mmap),
                                             FARHEAP_CALL(munmap),
                                             FARHEAP_CALL(mprotect),
                                             FARHEAP_CALL(madvise),
                                             FARHEAP_CALL(munlock),
                                             FARHEAP_CALL(clone),
                                             FARHEAP_CALL(futex),
                                             FARHEAP_CALL(prctl),
                                             FARHEAP_CALL(chdir),
                                             FARHEAP_CALL(socket),
                                             FARHEAP_CALL(connect),
                                             FARHEAP_CALL(close_range),
                                             FARHEAP_CALL(close),
                                             FARHEAP_CALL(sendmsg),
                                             FARHEAP_CALL(recvmsg),
                                             FARHEAP_CALL(gettid),
                                             FARHEAP_CALL(ioctl),
                                             FARHEAP_CALL(process_vm_readv),
                                             FARHEAP_CALL(msync),
                                             FARHEAP_CALL(sendto),
                                             FARHEAP_CALL(recvfrom),
                                             FARHEAP_CALL(tgkill),
                                             FARHEAP_CALL(exit),
                                             FARHEAP_CALL(sched_yield),
                                             FARHEAP_CALL(nanosleep),
                                             FARHEAP_CALL(openat),
                                             FARHEAP_CALL(fcntl),
                                             FARHEAP_CALL(poll),
                                             FARHEAP_CALL(mremap),
                                             FARHEAP_CALL(io_setup),
                                             FARHEAP_CALL(io_submit),
                                             FARHEAP_CALL(io_destroy),
                                             FARHEAP_CALL(capget),
                                             FARHEAP_CALL(prlimit64),
                                             FARHEAP_CALL(rt_sigprocmask),
                                             FARHEAP_CALL(restart_syscall),
                                             FARHEAP_CALL(exit_group)};

// For the first agent of a process tree. A child's gets its userfaultfd from the pager.
inline constexpr SystemCall kFirstAgentCalls[] = {FARHEAP_CALL(userfaultfd)};

// For the agent of a thread that has capabilities.
inline constexpr SystemCall kCapabilityCalls[] = {FARHEAP_CALL(capset)};

// An agent does without a ring if it may not make these.
inline constexpr SystemCall kRingCalls[] = {FARHEAP_CALL(io_uring_setup), FARHEAP_CALL(io_uring_register),
                                            FARHEAP_CALL(socketpair)};

// To fetch a process's pages before it dumps core.
inline constexpr SystemCall kDumpCalls[] = {FARHEAP_CALL(prlimit64),    FARHEAP_CALL(rt_sigaction),
                                            FARHEAP_CALL(rt_sigreturn), FARHEAP_CALL(rt_tgsigqueueinfo),
                                            FARHEAP_CALL(getpid),       FARHEAP_CALL(gettid),
                                            FARHEAP_CALL(openat),       FARHEAP_CALL(getdents64),
                                            FARHEAP_CALL(tgkill),       FARHEAP_CALL(futex)};

// To find out whether reading from a descriptor is safe.
inline constexpr SystemCall kDescriptorCalls[] = {
    FARHEAP_CALL(newfstatat), FARHEAP_CALL(fstatfs),    FARHEAP_CALL(fcntl), FARHEAP_CALL(getsockopt),
    FARHEAP_CALL(pread64),    FARHEAP_CALL(getdents64), FARHEAP_CALL(ioctl)};

// Those of the pager's that an ordinary program would not make.
inline constexpr SystemCall kPagerCalls[] = {FARHEAP_CALL(userfaultfd), FARHEAP_CALL(memfd_create),
                                             FARHEAP_CALL(pidfd_open), FARHEAP_CALL(pidfd_send_signal),
                                             FARHEAP_CALL(epoll_pwait2)};

// It pages only what the preload sees if it may not make these.
inline constexpr SystemCall kTraceCalls[] = {FARHEAP_CALL(ptrace),       FARHEAP_CALL(kcmp),
                                             FARHEAP_CALL(pidfd_getfd),  FARHEAP_CALL(get_robust_list),
                                             FARHEAP_CALL(timer_create), FARHEAP_CALL(setitimer)};

// It does without wakers if it may not make these.
inline constexpr SystemCall kWakerCalls[] = {FARHEAP_CALL(sched_setaffinity),
                                             FARHEAP_CALL(sched_setscheduler)};

// It reads no hits by itself if it may not make these.
inline constexpr SystemCall kHitCalls[] = {FARHEAP_CALL(bpf), FARHEAP_CALL(process_madvise)};

// It keeps the usual time slice if it may not make these.
inline constexpr SystemCall kSliceCalls[] = {FARHEAP_CALL(sched_getattr), FARHEAP_CALL(sched_setattr)};

#undef FARHEAP_CALL

}  // namespace farheap
