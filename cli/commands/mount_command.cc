#include "cli/commands/mount_command.h"

#include "cli/commands/command.h"
#include "cli/commands/daemon.h"
#include "filesystem/fuse/daemon.h"
#include "filesystem/fuse/mount_point.h"

namespace farheap {
namespace {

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
  return StartDaemon({settings.foreground, settings.log_file,
                      [&](const std::function<void()>& ready) { return fs::RunDaemon(settings, ready); }});
}

}  // namespace

int MountCommand(std::span<const std::string> args) { return Mount(args, false); }
int FstabCommand(std::span<const std::string> args) { return Mount(args, true); }

}  // namespace farheap
