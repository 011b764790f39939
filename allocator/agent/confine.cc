#include "allocator/agent/confine.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cerrno>
#include <csignal>
#include <initializer_list>

#include "common/arch/machine.h"
#include "common/arch/raw_syscall.h"
#include "pager/protocol/capabilities.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

class Filter {
 public:
  struct Argument {
    template <typename Value>
    Argument(uint32_t index, Value value) : index(index), value(static_cast<uint64_t>(value)) {}

    uint32_t index;
    uint64_t value;
  };

  Filter() {
    Add(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch));
    Add(BPF_JMP | BPF_JEQ | BPF_K, kAuditArch, 1, 0);
    Add(BPF_RET | BPF_K, kDeny);
  }

  // For this call with these arguments. If any differs, the next rule is tried.
  void Answer(uint32_t call, std::initializer_list<Argument> arguments, uint32_t action = SECCOMP_RET_ALLOW) {
    const size_t next_rule = size_ + 2 + 4 * arguments.size() + 1;
    Require(offsetof(seccomp_data, nr), call, next_rule);
    for (const auto& [index, value] : arguments) {
      const uint32_t offset = offsetof(seccomp_data, args) + index * sizeof value;
      Require(offset, static_cast<uint32_t>(value), next_rule);
      Require(offset + 4, static_cast<uint32_t>(value >> 32U), next_rule);
    }
    Add(BPF_RET | BPF_K, action);
  }

  void Install() {
    Add(BPF_RET | BPF_K, kDeny);
    const sock_fprog program{size_, code_};
    RawSyscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    // Not by the seccomp system call, which systemd's filter for services kills.
    RawSyscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  }

 private:
  static constexpr uint32_t kDeny = SECCOMP_RET_ERRNO | EPERM;

  void Add(uint16_t code, uint32_t value, uint8_t if_true = 0, uint8_t if_false = 0) {
    code_[size_++] = {code, if_true, if_false, value};
  }

  void Require(uint32_t offset, uint32_t value, size_t otherwise) {
    Add(BPF_LD | BPF_W | BPF_ABS, offset);
    Add(BPF_JMP | BPF_JEQ | BPF_K, value, 0, static_cast<uint8_t>(otherwise - size_ - 1));
  }

  sock_filter code_[256];
  uint16_t size_ = 0;
};

}  // namespace

long Confine(const AgentHandles& own, std::span<const std::byte> code_staging) {
  if (const long error = DropCapabilities(); error != 0) return error;
  Filter filter;
  for (const uint64_t request : {kUffdMoveIoctl, UFFDIO_WRITEPROTECT, UFFDIO_REGISTER, UFFDIO_UNREGISTER})
    filter.Answer(SYS_ioctl, {{0, own.userfault}, {1, request}});
  for (const int advice : {MADV_DONTNEED, MADV_POPULATE_WRITE}) filter.Answer(SYS_madvise, {{2, advice}});
  for (const int operation : {FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE})
    filter.Answer(SYS_futex, {{1, operation}});
  filter.Answer(SYS_recvfrom, {{0, own.socket}});
  filter.Answer(SYS_sendto, {{0, own.socket}});
  filter.Answer(SYS_write, {{0, own.log}});
  // F_SETOWN would let it send SIGKILL to any process of its user, who may be root.
  filter.Answer(SYS_fcntl, {{0, own.pager_pipe}, {1, F_SETFL}});
  filter.Answer(SYS_process_vm_readv, {{0, own.tid}});
  filter.Answer(SYS_tgkill, {{0, own.pid}, {1, own.tid}, {2, SIGKILL}});
  filter.Answer(SYS_mprotect,
                {{0, reinterpret_cast<uintptr_t>(code_staging.data())}, {1, code_staging.size()}});
  filter.Answer(SYS_prlimit64, {{0, 0}, {1, RLIMIT_CORE}});
  filter.Answer(SYS_msync, {{2, MS_INVALIDATE}});
  filter.Answer(SYS_close, {{0, own.userfault}});
  // These reach nothing but the process's own memory and threads.
  for (const uint32_t call : {SYS_poll, SYS_munlock, SYS_munmap, SYS_sched_yield, SYS_exit, SYS_exit_group,
                              SYS_restart_syscall, SYS_io_destroy}) {
    filter.Answer(call, {});
  }
  filter.Answer(kFatalCall, {}, SECCOMP_RET_KILL_PROCESS);
  filter.Install();
  return 0;
}

}  // namespace farheap
