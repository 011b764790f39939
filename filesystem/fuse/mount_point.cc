#include "filesystem/fuse/mount_point.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <climits>
#include <cstdlib>

#include "common/os/fd.h"
#include "common/text/text.h"

namespace farheap::fs {
namespace {

Status CheckDevice() {
  if (const Fd device{open("/dev/fuse", O_RDWR | O_CLOEXEC)}) return {};
  const int code = errno;
  return SystemError("cannot open /dev/fuse", code,
                     code == EACCES
                         ? "run 'sudo chmod 666 /dev/fuse', which is its usual mode"
                         : "run 'sudo modprobe fuse', or start the container with '--device /dev/fuse'");
}

std::string_view CureFor(int code) {
  switch (code) {
    case ENOENT:
      return "create the directory first";
    case ENOTCONN:
      return "the daemon of an earlier mount is gone, so unmount that with 'fusermount3 -u'";
    default:
      return "name a directory of your own";
  }
}

}  // namespace

Status UseMountPoint(const std::string& directory, MountSettings& settings) {
  const std::string step = "cannot mount on " + Quoted(directory);
  const auto failure = [&step](int code) { return SystemError(step, code, CureFor(code)); };
  char path[PATH_MAX];
  struct statfs system{};
  struct statx status{};
  if (realpath(directory.c_str(), path) == nullptr || statfs(path, &system) != 0 ||
      statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &status) != 0) {
    return failure(errno);
  }
  if (!S_ISDIR(status.stx_mode)) return failure(ENOTDIR);
  if (std::string_view(path) == "/") return Error{step + ": it is the root directory; name another", EINVAL};
  if (system.f_type == FUSE_SUPER_MAGIC && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return Error{step + ": it is already mounted; unmount it with 'fusermount3 -u', or name another", EBUSY};
  }
  if (geteuid() != 0 && access(path, W_OK | X_OK) != 0) return failure(errno);
  if (const Status device = CheckDevice(); !device) return device.error();
  settings.directory = path;
  // With an access control list, the group's bits are its mask, and may be more than the group has.
  const bool has_list = getxattr(path, "system.posix_acl_access", nullptr, 0) > 0;
  if (!settings.mode) settings.mode = status.stx_mode & (has_list ? 07700 : 07777);
  settings.owner = status.stx_uid;
  settings.group = status.stx_gid;
  return {};
}

}  // namespace farheap::fs
