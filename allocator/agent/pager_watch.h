#pragma once

#include <fcntl.h>
#include <poll.h>

#include <csignal>

#include "common/arch/raw_syscall.h"
#include "pager/protocol/channel.h"

namespace farheap {

// An idle agent sees the pager's end on its socket. One that waits for the pager anywhere else would wait for
// ever, so for that time it has the kernel kill its process when the pipe from the pager closes.
class PagerWatch {
 public:
  static void Prepare(int pipe) {
    RawSyscall(SYS_fcntl, pipe, F_SETOWN, RawSyscall(SYS_getpid));
    RawSyscall(SYS_fcntl, pipe, F_SETSIG, SIGKILL);
  }

  explicit PagerWatch(int pipe) : pipe_(pipe) {
    RawSyscall(SYS_fcntl, pipe_, F_SETFL, O_ASYNC);
    pollfd closed{.fd = pipe_};
    if (RawSyscall(SYS_poll, &closed, 1, 0) > 0) RawSyscall(SYS_exit_group, kLostPageStatus);
  }
  PagerWatch(const PagerWatch&) = delete;
  PagerWatch& operator=(const PagerWatch&) = delete;
  ~PagerWatch() { RawSyscall(SYS_fcntl, pipe_, F_SETFL, 0); }

 private:
  int pipe_;
};

}  // namespace farheap
