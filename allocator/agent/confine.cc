#include "allocator/agent/confine.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <cerrno>
#include <cstddef>
#include <initializer_list>

#include "common/arch/raw_syscall.h"

namespace farheap {
namespace {

constexpr uint32_t kDeny = SECCOMP_RET_ERRNO | EPERM;

class Filter {
 public:
  Filter() { Require(offsetof(seccomp_data, arch), AUDIT_ARCH_X86_64); }

  void Answer(uint32_t call, uint32_t action) {
    Match(call, 1);
    Add(BPF_RET | BPF_K, action);
  }

  void AllowWithFirstArgument(uint32_t call, uint64_t argument) {
    Match(call, 7);
    Require(offsetof(seccomp_data, args), static_cast<uint32_t>(argument));
    Require(offsetof(seccomp_data, args) + 4, static_cast<uint32_t>(argument >> 32U));
    Add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }

  void Install() {
    Add(BPF_RET | BPF_K, kDeny);
    const sock_fprog program{size_, code_};
    RawSyscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    // Not by the seccomp system call, which systemd's filter for services kills.
    RawSyscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  }

 private:
  void Add(uint16_t code, uint32_t value, uint8_t if_true = 0, uint8_t if_false = 0) {
    code_[size_++] = {code, if_true, if_false, value};
  }

  // Skips `length` instructions for any other call.
  void Match(uint32_t call, uint8_t length) {
    Add(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
    Add(BPF_JMP | BPF_JEQ | BPF_K, call, 0, length);
  }

  void Require(uint32_t offset, uint32_t value) {
    Add(BPF_LD | BPF_W | BPF_ABS, offset);
    Add(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0);
    Add(BPF_RET | BPF_K, kDeny);
  }

  sock_filter code_[112];
  uint16_t size_ = 0;
};

}  // namespace

void Confine(int userfault, int pager_pipe, int pid, int tid, const void* code_staging) {
  Filter filter;
  filter.AllowWithFirstArgument(SYS_ioctl, static_cast<uint64_t>(userfault));
  filter.AllowWithFirstArgument(SYS_fcntl, static_cast<uint64_t>(pager_pipe));
  filter.AllowWithFirstArgument(SYS_process_vm_readv, static_cast<uint64_t>(tid));
  filter.AllowWithFirstArgument(SYS_tgkill, static_cast<uint64_t>(pid));
  filter.AllowWithFirstArgument(SYS_mprotect, reinterpret_cast<uintptr_t>(code_staging));
  for (const uint32_t call : {SYS_recvfrom, SYS_sendto, SYS_madvise, SYS_poll, SYS_msync, SYS_munlock,
                              SYS_munmap, SYS_close, SYS_futex, SYS_sched_yield, SYS_write, SYS_exit,
                              SYS_exit_group, SYS_restart_syscall, SYS_io_destroy}) {
    filter.Answer(call, SECCOMP_RET_ALLOW);
  }
  filter.Answer(kFatalCall, SECCOMP_RET_KILL_PROCESS);
  filter.Install();
}

}  // namespace farheap
