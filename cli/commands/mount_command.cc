#include "cli/commands/mount_command.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <tuple>

#include "cli/commands/command.h"
#include "common/base/log.h"
#include "common/os/log_file.h"
#include "common/text/text.h"
#include "filesystem/fuse/daemon.h"
#include "filesystem/fuse/mount_point.h"

namespace farheap {
namespace {

// Otherwise /dev/fuse or a server's socket could become stderr.
void FillStandardDescriptors() {
  Fd null;
  do {
    null.Release();
    null = Fd(open("/dev/null", O_RDWR));
  } while (null && null.get() <= STDERR_FILENO);
}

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
int Serve(const fs::MountSettings& settings, Fd parent) {
  Fd log;
  if (!settings.log_file.empty()) {
    Result<Fd> opened = OpenLogFile(settings.log_file);
    if (!opened) return Fail(opened.error(), kExitUsage);
    log = std::move(*opened);
  }
  bool mounted = false;
  const Status served = fs::RunDaemon(settings, [&] {
    mounted = true;
    std::ignore = chdir("/");
    if (parent) LeaveCaller();
    if (log) dup2(log.get(), STDERR_FILENO);
    LogTimeToFile();
    if (parent) std::ignore = write(parent.get(), "+", 1);
    parent.Reset();
  });
  return served ? 0 : Fail(served.error(), mounted ? kExitFailure : kExitUsage);
}

// The store has threads, so the fork comes first, and the parent waits to hear that the mount is there.
int ServeInBackground(const fs::MountSettings& settings) {
  close_range(STDERR_FILENO + 1, ~0U, 0);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return Fail(SystemError("cannot make a pipe"), kExitUsage);
  Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t daemon = fork();
  if (daemon < 0)
    return Fail(SystemError("cannot go to the background", errno, "use --foreground"), kExitUsage);
  if (daemon == 0) {
    reader.Reset();
    setsid();
    return Serve(settings, std::move(writer));
  }
  writer.Reset();
  char ready = 0;
  if (read(reader.get(), &ready, 1) == 1) return 0;
  // A daemon that exits has said why.
  int status = 0;
  if (waitpid(daemon, &status, 0) < 0 || WIFEXITED(status)) return kExitUsage;
  return Fail({"the mount's daemon was killed by signal " + std::to_string(WTERMSIG(status)) +
               " as it started; try again with --foreground"},
              kExitUsage);
}

int Mount(std::span<const std::string> args, bool from_fstab) {
  fs::MountSettings settings;
  settings.from_fstab = from_fstab;
  Flags flags(
      "farheap mount", "DIR [--size SIZE] [--server URL]... [FLAG]... [-o OPTION,...]",
      "Mounts a scratch file system whose data is on memory servers. Its contents end with the mount.\n"
      "With no server named, it starts a private one, which is for trying farheap out and saves no RAM.\n"
      "-o takes these flags without their dashes, and mount's own, such as noexec.");
  AddMountFlags(flags, settings);
  flags.UseVariables();
  flags.Positionals(1, 1, "the directory to mount on");
  flags.Example("Keep a sort's temporary files on a server",
                "farheap mount ~/far --server rdma://donor --key-file key && sort -T ~/far big.txt");
  flags.Example("Unmount, which deletes every file", "fusermount3 -u ~/far");
  const std::vector<std::string> words = ExpandMountOptions(args, settings);
  if (const std::optional<int> status = flags.ParseOrExplain(words, kExitUsage)) return *status;

  FillStandardDescriptors();
  if (const Status usable = fs::UseMountPoint(flags.positionals()[0], settings); !usable)
    return Fail(usable.error(), kExitUsage);
  return settings.foreground ? Serve(settings, Fd()) : ServeInBackground(settings);
}

}  // namespace

int MountCommand(std::span<const std::string> args) { return Mount(args, false); }
int FstabCommand(std::span<const std::string> args) { return Mount(args, true); }

}  // namespace farheap
