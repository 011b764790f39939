#pragma once

// The registers of a thread that is stopped under ptrace.

#include <cpuid.h>
#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <array>
#include <cstring>
#include <vector>

#include "common/arch/injected_code.h"

namespace farheap {

// The results by which the kernel notes that a call is to be restarted. No program sees them.
inline constexpr long kRestart = -512;
inline constexpr long kRestartAlways = -513;
inline constexpr long kRestartUnlessHandled = -514;
inline constexpr long kRestartFromBlock = -516;

inline bool HasProtectionKeys() {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]) != 0 &&
         (words[2] & bit_OSPKE) != 0;
}

// Whether the thread may read and write memory that has the default protection key.
inline bool MayUseDefaultKey(pid_t tid) {
  if (!HasProtectionKeys()) return true;
  constexpr unsigned kKeysComponent = 9;
  unsigned size = 0;
  unsigned offset = 0;
  unsigned unused = 0;
  __get_cpuid_count(0xd, kKeysComponent, &size, &offset, &unused, &unused);
  std::vector<uint8_t> state(offset + size);
  iovec buffer{state.data(), state.size()};
  return ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &buffer) == 0 && buffer.iov_len > offset &&
         (state[offset] & 3U) == 0;
}

class Registers {
 public:
  using Arguments = std::array<uint64_t, 6>;

  bool Load(pid_t tid) { return ptrace(PTRACE_GETREGS, tid, 0, &r_) == 0; }
  bool Store(pid_t tid) const { return ptrace(PTRACE_SETREGS, tid, 0, &r_) == 0; }

  // Whether the thread runs 64-bit code, and is in no call of the 32-bit interface.
  bool IsNative(pid_t tid) const {
    constexpr uint64_t kUserCodeSegment = 0x33;
    __ptrace_syscall_info about{};
    return r_.cs == kUserCodeSegment && ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof about, &about) > 0 &&
           about.arch == AUDIT_ARCH_X86_64;
  }
  bool TrapsEachInstruction() const { return (r_.eflags & 0x100U) != 0; }

  uint64_t position() const { return r_.rip; }
  void set_position(uint64_t address) { r_.rip = address; }
  // The system call that the thread is leaving, or a negative number.
  long call() const { return static_cast<long>(r_.orig_rax); }
  Arguments arguments() const { return {r_.rdi, r_.rsi, r_.rdx, r_.r10, r_.r8, r_.r9}; }
  long result() const { return static_cast<long>(r_.rax); }
  void set_result(long result) { r_.rax = static_cast<uint64_t>(result); }

  // For an entry of an InjectedCode. If that goes on to restore the thread, it adds `added` to the saved
  // result.
  Registers ForCall(uint64_t entry, long number, const Arguments& arguments, long added) const {
    Registers changed = *this;
    user_regs_struct& r = changed.r_;
    r.rip = entry;
    r.orig_rax = UINT64_MAX;
    r.rax = static_cast<uint64_t>(number);
    r.rbx = static_cast<uint64_t>(added);
    size_t next = 0;
    for (auto* place : {&r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9}) *place = arguments[next++];
    return changed;
  }
  // For InjectedCode::kClone. `entry` is a FARHEAP_THREAD_ENTRY.
  void SetNewThread(uint64_t entry, uint64_t argument) {
    r_.r12 = entry;
    r_.r13 = argument;
    // The new thread cannot ask for itself, since it may have inherited a ban on cpuid.
    r_.rdx = HasProtectionKeys() ? 1 : 0;
  }

  // What the thread loads if its tracer dies. The kernel then restarts no call, so this does.
  InjectedCode::Saved Saved(uint64_t signal_mask) const {
    user_regs_struct r = r_;
    if (call() >= 0 && (result() == kRestart || result() == kRestartAlways ||
                        result() == kRestartUnlessHandled || result() == kRestartFromBlock)) {
      r.rax = result() == kRestartFromBlock ? SYS_restart_syscall : r.orig_rax;
      r.rip -= 2;
    }
    return {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.r8,
            r.r9,  r.r10, r.r11, r.r12, r.r13, r.rip, signal_mask};
  }

 private:
  user_regs_struct r_{};
};

}  // namespace farheap
