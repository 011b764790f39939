#pragma once

// What ELF files, seccomp filters and Debian call this processor.

#include <elf.h>
#include <linux/audit.h>

#include <cstdint>

namespace farheap {

inline constexpr char kMachineName[] = "x86-64";
inline constexpr char kMultiarchName[] = "x86_64-linux-gnu";
inline constexpr char kDebianMachineName[] = "amd64";
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint32_t kAuditArch = AUDIT_ARCH_X86_64;
inline constexpr uint32_t kRelativeRelocation = R_X86_64_RELATIVE;

// Whether a relocation of this type has the loader store the address of a symbol.
constexpr bool StoresAddress(uint64_t type) {
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

}  // namespace farheap
