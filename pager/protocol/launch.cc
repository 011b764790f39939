#include "pager/protocol/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/arch/raw_syscall.h"

namespace farheap {
namespace {

// An orphan of such a process would come back to it as an ordinary child.
bool AdoptsOrphans() {
  int subreaper = 0;
  RawSyscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
  return subreaper != 0 || RawSyscall(SYS_getpid) == 1;
}

void Explain(const char* step, const char* program, long error, LaunchReport& report) {
  report.Add(step).Add(program).Add(": ").Add(strerrordesc_np(static_cast<int>(-error)));
}

// Runs in a child that signals nobody when it ends, and that `wait` passes over for that reason.
[[noreturn]] void Spawn(const char* const* argv, char* const* environment, int pipe, bool stay,
                        LaunchReport& report) {
  const uint64_t all_signals = ~uint64_t{0};
  RawSyscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, nullptr, sizeof all_signals);
  RawSyscall(SYS_setsid);
  long result = RawSyscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (result == 0) {
    if (pipe != kLaunchReportFd) RawSyscall(SYS_dup2, pipe, kLaunchReportFd);
    RawSyscall(SYS_fcntl, kLaunchReportFd, F_SETFD, 0);
    pipe = kLaunchReportFd;
    result = RawSyscall(SYS_execve, argv[0], argv, environment);
  }
  if (result < 0) {
    Explain("-cannot start ", argv[0], result, report.Clear());
    report.Add("; check the installation\n");
    RawSyscall(SYS_write, pipe, report.c_str(), report.view().size());
  } else if (stay) {
    RawSyscall(SYS_close_range, 0, ~0U, 0);
    RawSyscall(SYS_wait4, result, nullptr, 0, nullptr);
  }
  while (true) RawSyscall(SYS_exit_group, 0);
}

bool ReadReport(int pipe, LaunchReport& report) {
  char outcome = '\0';
  while (true) {
    char chunk[512];
    const long size = RawSyscall(SYS_read, pipe, chunk, sizeof chunk);
    if (size == -EINTR) continue;
    if (size <= 0) break;
    for (const char c : std::string_view(chunk, static_cast<size_t>(size))) {
      if (c == '\n') return outcome == '+';
      if (outcome == '\0') {
        outcome = c;
      } else {
        report.Add(c);
      }
    }
  }
  report.Clear().Add("the pager ended while it was starting; run 'farheap doctor'");
  return false;
}

}  // namespace

bool LaunchPager(const char* program, long command, std::span<const char* const> flags,
                 char* const* environment, LaunchReport& report) {
  report.Clear();
  if (flags.size() > kMaxLaunchFlags) {
    report.Add("cannot start the pager: more than ")
        .AddDecimal(kMaxLaunchFlags)
        .Add(" flags; use --etcd or DNS");
    return false;
  }
  TextBuffer<24> pid;
  pid.AddDecimal(static_cast<uint64_t>(command));
  const char* argv[kMaxLaunchFlags + 3] = {program, pid.c_str()};
  for (size_t i = 0; i < flags.size(); ++i) argv[2 + i] = flags[i];

  int pipe[2] = {-1, -1};
  const bool stay = AdoptsOrphans();
  long child = RawSyscall(SYS_pipe2, pipe, O_CLOEXEC);
  if (child == 0) child = RawSyscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) Spawn(argv, environment, pipe[1], stay, report);
  RawSyscall(SYS_close, pipe[1]);
  if (child < 0) Explain("cannot start ", program, child, report);
  const bool started = child > 0 && ReadReport(pipe[0], report);
  RawSyscall(SYS_close, pipe[0]);
  while (child > 0 && !stay && RawSyscall(SYS_wait4, child, nullptr, __WCLONE, nullptr) == -EINTR) {
  }
  return started;
}

}  // namespace farheap
