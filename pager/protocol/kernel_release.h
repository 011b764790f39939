#pragma once

#include <sys/utsname.h>

#include <string_view>

#include "common/arch/raw_syscall.h"

namespace farheap {

// Whether the running kernel is older than Linux 6.`minor`.
inline bool KernelIsBefore6(char minor) {
  utsname names{};
  RawSyscall(SYS_uname, &names);
  const std::string_view release = names.release;
  return release.starts_with("6.") && release[2] < '0' + minor && release[3] == '.';
}

}  // namespace farheap
