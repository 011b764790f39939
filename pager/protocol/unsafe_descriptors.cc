#include "pager/protocol/unsafe_descriptors.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/tls.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>

#include "common/arch/raw_syscall.h"

namespace farheap {
namespace {

constexpr unsigned kMiscMajor = 10;
constexpr unsigned kFuseMinor = 229;
constexpr unsigned kCuseMinor = 203;

// Their direct I/O pins the pages, or copies through the process's own page tables.
constexpr long kSafeFileSystems[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,     TMPFS_MAGIC,           MSDOS_SUPER_MAGIC,
                                     EXFAT_SUPER_MAGIC,    OCFS2_SUPER_MAGIC,     0x01161970 /* GFS2 */,
                                     0x2fc12fc1 /* ZFS */, OVERLAYFS_SUPER_MAGIC, PIPEFS_MAGIC};

}  // namespace

long FileSystemOf(int fd) {
  struct statfs about{};
  RawSyscall(SYS_fstatfs, fd, &about);
  return about.f_type;
}

bool ReadsDirectly(long flags) {
  return (flags & (O_DIRECT | O_PATH)) == O_DIRECT && (flags & O_ACCMODE) != O_WRONLY;
}

bool DirectIoIsSafe(int fd, bool fuse_pins) {
  const long type = FileSystemOf(fd);
  if (type == FUSE_SUPER_MAGIC) return fuse_pins;
  if (std::ranges::find(kSafeFileSystems, type) == std::end(kSafeFileSystems)) return false;
  // 9p gives the type of its server's file system, but has neither a block device nor inode flags.
  struct stat about{};
  long flags = 0;
  RawSyscall(SYS_newfstatat, fd, "", &about, AT_EMPTY_PATH);
  return !S_ISREG(about.st_mode) || major(about.st_dev) != 0 ||
         RawSyscall(SYS_ioctl, fd, _IOR('f', 1, long), &flags) == 0;
}

// A FUSE server can choose direct I/O for a file. Only then does a read past the end look at the buffer.
bool IsUnsafeFuseFile(int fd, bool fuse_pins) {
  return !fuse_pins && FileSystemOf(fd) == FUSE_SUPER_MAGIC &&
         RawSyscall(SYS_pread64, fd, 1, 1, INT64_MAX / 2) == -EFAULT;
}

std::string_view WhyUnsafe(int fd, bool fuse_pins) {
  struct stat about{};
  if (RawSyscall(SYS_newfstatat, fd, "", &about, AT_EMPTY_PATH) != 0) return {};
  if (S_ISSOCK(about.st_mode)) {
    tls_crypto_info keys{};
    socklen_t size = sizeof keys;
    int domain = 0;
    socklen_t domain_size = sizeof domain;
    RawSyscall(SYS_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &domain, &domain_size);
    if ((domain == AF_INET || domain == AF_INET6) &&
        RawSyscall(SYS_getsockopt, fd, kSocketLevelTls, TLS_RX, &keys, &size) == 0)
      return "it holds a socket that receives through kernel TLS";
  } else if (S_ISCHR(about.st_mode)) {
    if (about.st_rdev == makedev(kMiscMajor, kFuseMinor) || about.st_rdev == makedev(kMiscMajor, kCuseMinor))
      return "it serves a FUSE file system";
  } else if (S_ISREG(about.st_mode)) {
    if ((ReadsDirectly(RawSyscall(SYS_fcntl, fd, F_GETFL)) && !DirectIoIsSafe(fd, fuse_pins)) ||
        IsUnsafeFuseFile(fd, fuse_pins))
      return "it holds a file with direct I/O on a file system that does not pin pages";
  }
  return {};
}

}  // namespace farheap
