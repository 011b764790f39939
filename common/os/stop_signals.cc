#include "common/os/stop_signals.h"

#include <sys/signalfd.h>

#include <csignal>

namespace farheap {

Result<Fd> CatchStopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A closed terminal is no reason to end.
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd) return SystemError("cannot catch signals", errno, "raise the limit on open files");
  return fd;
}

}  // namespace farheap
