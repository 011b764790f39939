#include "cli/commands/daemon.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <tuple>

#include "cli/commands/command.h"
#include "common/base/log.h"
#include "common/os/log_file.h"

namespace farheap {
namespace {

// Whoever reads the command's output through a pipe waits for its end, so only a terminal or a file is kept.
void LeaveCaller() {
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  struct stat status{};
  const bool lasting =
      isatty(STDERR_FILENO) || (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  if (!lasting) dup2(null.get(), STDERR_FILENO);
}

// `parent` is the pipe on which the command waits, if this is the background.
int Serve(const Daemon& daemon, Fd parent) {
  Fd log;
  if (!daemon.log_file.empty()) {
    Result<Fd> opened = OpenLogFile(daemon.log_file);
    if (!opened) return Fail(opened.error(), kExitUsage);
    log = std::move(*opened);
  }
  bool started = false;
  const Status served = daemon.run([&] {
    started = true;
    std::ignore = chdir("/");
    if (parent) LeaveCaller();
    if (log) dup2(log.get(), STDERR_FILENO);
    LogTimeToFile();
    if (parent) std::ignore = write(parent.get(), "+", 1);
    parent.Reset();
  });
  return served ? 0 : Fail(served.error(), started ? kExitFailure : kExitUsage);
}

// The store has threads, so the fork comes first, and the parent waits to hear that the daemon is ready.
int ServeInBackground(const Daemon& daemon) {
  close_range(STDERR_FILENO + 1, ~0U, 0);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return Fail(SystemError("cannot make a pipe"), kExitUsage);
  Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = fork();
  if (child < 0)
    return Fail(SystemError("cannot go to the background", errno, "use --foreground"), kExitUsage);
  if (child == 0) {
    reader.Reset();
    setsid();
    return Serve(daemon, std::move(writer));
  }
  writer.Reset();
  char ready = 0;
  if (read(reader.get(), &ready, 1) == 1) return 0;
  // A daemon that exits has said why.
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || WIFEXITED(status)) return kExitUsage;
  return Fail({"the daemon was killed by signal " + std::to_string(WTERMSIG(status)) +
               " as it started; try again with --foreground"},
              kExitUsage);
}

}  // namespace

void FillStandardDescriptors() {
  Fd null;
  do {
    null.Release();
    null = Fd(open("/dev/null", O_RDWR));
  } while (null && null.get() <= STDERR_FILENO);
}

int StartDaemon(const Daemon& daemon) {
  return daemon.foreground ? Serve(daemon, Fd()) : ServeInBackground(daemon);
}

}  // namespace farheap
