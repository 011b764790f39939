#include "filesystem/fuse/watchdog.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <csignal>
#include <string>
#include <tuple>

#include "common/base/format.h"

namespace farheap::fs {
namespace {

constexpr int kDaemonDied = SIGUSR1;

Fd OpenAbortFile(dev_t device) {
  const std::string name = Format("{}/abort", minor(device));
  if (Fd file{open(("/sys/fs/fuse/connections/" + name).c_str(), O_WRONLY)}) return file;
  // Containers seldom have that directory. Root can make a view of it that is attached nowhere.
  const Fd system(fsopen("fusectl", 0));
  if (!system || fsconfig(system.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) return {};
  const Fd connections(fsmount(system.get(), 0, 0));
  return Fd(openat(connections.get(), name.c_str(), O_WRONLY));
}

void Watch(pid_t daemon, int orders) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  // This comes when the serving thread ends, even if others are stuck. A pipe or a pidfd would wait for all.
  prctl(PR_SET_PDEATHSIG, kDaemonDied);
  prctl(PR_SET_NAME, "mount-watchdog");
  // A kill of the daemon's process group must not reach this process.
  setsid();
  std::ignore = chdir("/");
  dup2(orders, STDIN_FILENO);
  close_range(STDIN_FILENO + 1, ~0U, 0);

  dev_t device = 0;
  if (getppid() != daemon || read(STDIN_FILENO, &device, sizeof device) != sizeof device) return;
  // Opened now, since a later mount may get the same number.
  const Fd abort_file = OpenAbortFile(device);
  sigemptyset(&signals);
  sigaddset(&signals, kDaemonDied);
  // Somebody else may send the same signal.
  siginfo_t sent{};
  while (sigwaitinfo(&signals, &sent) < 0 || sent.si_pid != daemon) {
  }
  std::ignore = write(abort_file.get(), "1", 1);
}

}  // namespace

Result<std::unique_ptr<MountWatchdog>> MountWatchdog::Start() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return SystemError("cannot make a pipe", errno, "raise the limit on open files");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t daemon = getpid();
  const pid_t child = fork();
  if (child < 0)
    return SystemError("cannot start the mount's watchdog", errno, "raise the limit on processes");
  if (child == 0) {
    Watch(daemon, reader.get());
    _exit(0);
  }
  return std::unique_ptr<MountWatchdog>(new MountWatchdog(child, std::move(writer)));
}

MountWatchdog::~MountWatchdog() {
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

void MountWatchdog::Guard(dev_t device) { std::ignore = write(orders_.get(), &device, sizeof device); }

}  // namespace farheap::fs
