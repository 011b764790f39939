#pragma once

#include <sys/utsname.h>

#include <charconv>
#include <string_view>
#include <utility>

#include "common/arch/raw_syscall.h"

namespace farheap {

// A release that cannot be read counts as older.
inline bool ReleaseIsBefore(std::string_view release, int major, int minor) {
  std::pair<int, int> own;
  const char* dot = std::from_chars(release.begin(), release.end(), own.first).ptr;
  if (dot != release.end()) std::from_chars(dot + 1, release.end(), own.second);
  return own < std::pair(major, minor);
}

// Whether the running kernel is older than Linux 6.`minor`.
inline bool KernelIsBefore6(int minor) {
  utsname names{};
  RawSyscall(SYS_uname, &names);
  return ReleaseIsBefore(names.release, 6, minor);
}

}  // namespace farheap
