#include "allocator/runtime/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/tls.h>

#include <charconv>
#include <span>
#include <utility>

#include "allocator/runtime/process.h"
#include "pager/protocol/kernel_release.h"
#include "pager/protocol/unsafe_descriptors.h"

namespace farheap {
namespace {

struct Refusal {
  std::string_view what;
  int error;
  std::atomic<bool> said = false;
};

constinit Refusal pagemap{"/proc/PID/pagemap, which would show far pages as never touched", EACCES};
constinit Refusal memory_file{"/proc/self/mem for writing, which would fail on far memory", EACCES};
constinit Refusal tls{"kernel TLS for receiving, because eviction could lose decrypted data", ENOPROTOOPT};
constinit Refusal direct{"O_DIRECT on this file system, because eviction could lose data that is being read",
                         EINVAL};

bool fuse_pins = true;
std::atomic<bool> may_examine = true;
bool inherited_checked = false;

int Refuse(Refusal& refusal) {
  if (!refusal.said.exchange(true)) this_process.Warn(" is refused ", refusal.what);
  return refusal.error;
}

bool DirectIoIsSafe(int fd) { return may_examine && farheap::DirectIoIsSafe(fd, fuse_pins); }

std::string_view WhyUnsafe(int fd) {
  return may_examine ? farheap::WhyUnsafe(fd, fuse_pins)
                     : "its seccomp filter keeps farheap from examining a descriptor";
}

// A debugger may write to other processes. No other has a copy of a value that is made up here.
bool IsOwnMemoryFile(int fd, std::string_view path) {
  if (path == "/proc/self/mem" || path == "/proc/thread-self/mem") return true;
  if (!may_examine || FileSystemOf(fd) != PROC_SUPER_MAGIC) return false;
  static std::atomic<long> last = 0x6661'7268'6561'7000;
  const long own = ++last;
  long seen = 0;
  return RawSyscall(SYS_pread64, fd, &seen, sizeof seen, &own) == sizeof seen && seen == own;
}

void KeepLocalIfUnsafe(int fd) {
  const std::string_view reason = WhyUnsafe(fd);
  if (reason.empty()) return;
  const ProcessLock lock;
  this_process.KeepLocal(reason);
}

template <typename Visit>
void ForEachDescriptor(Visit visit) {
  const long directory =
      RawSyscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // The table may be full, or /proc missing.
  for (int fd = 0; directory < 0 && fd < FD_SETSIZE; ++fd) visit(fd);
  alignas(dirent64) char entries[1024];
  for (long size = 0; (size = RawSyscall(SYS_getdents64, directory, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size; at += reinterpret_cast<const dirent64*>(entries + at)->d_reclen) {
      const std::string_view name = entries + at + offsetof(dirent64, d_name);
      if (int fd = 0; std::from_chars(name.begin(), name.end(), fd).ec == std::errc()) visit(fd);
    }
  }
  RawSyscall(SYS_close, directory);
}

}  // namespace

void LearnDescriptorRules() { fuse_pins = !KernelIsBefore6(9); }

void ForbidExaminingDescriptors() {
  const ProcessLock lock;
  CheckInheritedDescriptors();
  may_examine = false;
}

int CheckOpened(int fd, const char* path, int flags) {
  if (!this_process.MayPage() || (flags & O_PATH) != 0) return 0;
  std::string_view name = path != nullptr ? path : "";
  name.remove_prefix(name.rfind('/') + 1);
  if (name == "pagemap" && (!may_examine || FileSystemOf(fd) == PROC_SUPER_MAGIC)) return Refuse(pagemap);
  if (name == "mem" && (flags & O_ACCMODE) != O_RDONLY && IsOwnMemoryFile(fd, path))
    return Refuse(memory_file);
  if (ReadsDirectly(flags) && !DirectIoIsSafe(fd)) return Refuse(direct);
  const bool may_be_direct =
      !fuse_pins && may_examine && (flags & O_ACCMODE) != O_WRONLY && IsUnsafeFuseFile(fd, fuse_pins);
  if (name == "fuse" || name == "cuse" || may_be_direct) KeepLocalIfUnsafe(fd);
  return 0;
}

int CheckNewFlags(int fd, int flags) {
  if ((flags & O_DIRECT) == 0 || !this_process.MayPage()) return 0;
  const long before = RawSyscall(SYS_fcntl, fd, F_GETFL);
  if (before < 0 || (before & O_DIRECT) != 0) return 0;
  return ReadsDirectly(before | O_DIRECT) && !DirectIoIsSafe(fd) ? Refuse(direct) : 0;
}

int CheckSocketOption(int level, int option) {
  return level == kSocketLevelTls && option == TLS_RX && this_process.MayPage() ? Refuse(tls) : 0;
}

void CheckTakenDescriptor(int fd) {
  if (fd >= 0 && this_process.MayPage()) KeepLocalIfUnsafe(fd);
}

void CheckReceivedDescriptors(msghdr& message) {
  if (!this_process.MayPage()) return;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (const int fd :
         std::span(reinterpret_cast<int*>(CMSG_DATA(part)), (part->cmsg_len - CMSG_LEN(0)) / sizeof(int)))
      KeepLocalIfUnsafe(fd);
  }
}

void CheckInheritedDescriptors() {
  if (std::exchange(inherited_checked, true)) return;
  ForEachDescriptor([](int fd) {
    if (const std::string_view reason = WhyUnsafe(fd); !reason.empty()) this_process.KeepLocal(reason);
  });
}

}  // namespace farheap
