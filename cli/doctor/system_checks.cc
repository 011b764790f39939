#include <algorithm>

#include "cli/doctor/checks.h"
#include "common/os/memory_limit.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "pager/linux/hazards/swap.h"

namespace farheap::doctor {
namespace {

using enum Severity;

constexpr const char* kNewerKernel =
    "install Linux 6.8 or later (on Debian 12: sudo apt-get install linux-image-6.12-amd64)";

std::string UserfaultfdFix(const Host& host) {
  const int code = host.kernel.error().code;
  const std::string& message = host.kernel.error().message;
  if (code == ECANCELED) return message.substr(message.find("; ") + 2);
  // ProbeKernel says EPERM for a seccomp filter, and EACCES for a user without the right.
  if (code == EPERM) return "give the container the device: docker run --device /dev/userfaultfd ...";
  if (code != EACCES) return kNewerKernel;
  if (!host.Has("/dev/userfaultfd")) {
    return "sudo sysctl vm.unprivileged_userfaultfd=1  # for Docker, --device /dev/userfaultfd";
  }
  const std::string join = Format("sudo usermod -aG farheap {}  # then log in again", host.user);
  const std::string give = "sudo chgrp farheap /dev/userfaultfd && sudo chmod 660 /dev/userfaultfd && ";
  return (host.has_farheap_group ? "" : "sudo groupadd --system farheap && ") + give + join;
}

// The pager's message has a short cure after its semicolon, and a finding has the exact one.
Finding CheckUserfaultfd(const Host& host) {
  if (host.kernel) return {kOk, "userfaultfd", "this user may use it, with write protection"};
  const std::string& message = host.kernel.error().message;
  return {kBlocker, "userfaultfd", WithoutCure(message), UserfaultfdFix(host)};
}

Finding CheckKernel(const Host& host) {
  const std::string name = "Linux " + host.kernel_release;
  if (!host.kernel) return {kNote, "kernel", name + "; its features cannot be probed without userfaultfd"};
  if (host.kernel->can_move) return {kOk, "kernel", name + " has UFFDIO_MOVE, so pinned pages are safe"};
  return {
      kWarning, "kernel",
      name + " lacks UFFDIO_MOVE and cannot tell when a page is pinned, so 'farheap run' refuses by default",
      Format("{}, or pass --assume-no-pinning if the program uses no direct I/O, io_uring buffers or RDMA",
             kNewerKernel)};
}

Findings CheckSwap(const Host& host) {
  if (!host.kernel->can_move || !MovesSwappedPagesWrongly(host.kernel_release) ||
      !MayHaveSwappedPages(host.root, "self"))
    return {};
  const std::string danger = kSwapDanger;
  return {{kBlocker, "swap", WithoutCure(danger) + ", so 'farheap run' refuses",
           danger.substr(danger.find("; ") + 2)}};
}

Findings CheckTracing(const Host& host) {
  using enum KernelSupport::Tracing;
  if (host.kernel->tracing == kAll) return {};
  return {{kWarning, "tracing",
           host.kernel->tracing == kNone
               ? "Yama's ptrace_scope forbids tracing, so static and running programs cannot be paged"
               : "under Yama's ptrace_scope, this user cannot attach to running programs, and a static "
                 "program is "
                 "paged only if it is the command itself",
           "use sudo, or: sudo sysctl kernel.yama.ptrace_scope=0  # from 3, only a reboot lowers it"}};
}

Finding CheckFork(const Host& host) {
  if (host.kernel->follows_forks) return {kOk, "fork", "a fork is a snapshot that fetches nothing"};
  return {kWarning, "fork",
          "without the host service or CAP_SYS_PTRACE, a fork first brings every page home, so the whole "
          "heap must fit in RAM",
          Format("sudo systemctl enable --now farheap-host && sudo usermod -aG farheap {}  # in a container: "
                 "docker run --cap-add SYS_PTRACE",
                 host.user)};
}

Finding CheckMemlock(const Host& host) {
  // A job over RDMA pins its buffers once, and two queue pairs for each server. The sizes of those are
  // mlx5's.
  constexpr uint64_t kBuffers = 6 * kMiB;
  constexpr uint64_t kForAServer = 144 * kKiB;
  constexpr uint64_t kUsualServers = 7;  // 4+2, and one to repair onto.
  if (!host.memlock_bytes) return {kOk, "memlock", "unlimited"};
  const uint64_t servers = (*host.memlock_bytes - std::min(*host.memlock_bytes, kBuffers)) / kForAServer;
  return {servers < std::max(kUsualServers, host.rdma_servers) ? kWarning : kNote, "memlock",
          Format("the limit is {}, which bounds a memserver's --capacity, and lets a job use about {} "
                 "servers over rdma://",
                 FormatSize(*host.memlock_bytes), servers),
          Format("echo '{} - memlock unlimited' | sudo tee /etc/security/limits.d/farheap.conf  # then log "
                 "in again; for a service, LimitMEMLOCK=infinity; for Docker, --ulimit memlock=-1",
                 host.user)};
}

Finding CheckFuse(const Host& host) {
  const std::string effect = ", so 'farheap mount' will not work";
  if (!host.Has("/dev/fuse")) {
    return {kWarning, "fuse", "/dev/fuse is missing" + effect,
            "sudo modprobe fuse  # for Docker, --device /dev/fuse"};
  }
  if (!host.MayReadAndWrite("/dev/fuse")) {
    return {kWarning, "fuse", "this user may not open /dev/fuse" + effect, "sudo chmod 666 /dev/fuse"};
  }
  if (!host.has_fusermount && !host.may_mount) {
    return {kWarning, "fuse", "fusermount3 is not installed" + effect, "sudo apt-get install fuse3"};
  }
  return {kOk, "fuse", "'farheap mount' can be used"};
}

Finding CheckNbd(const Host& host) {
  const auto is_driver = [](const std::string& name) { return name.starts_with("nbd.ko"); };
  if (host.Has("/sys/module/nbd") ||
      std::ranges::any_of(host.List(Format("/lib/modules/{}/kernel/drivers/block", host.kernel_release)),
                          is_driver))
    return {kOk, "nbd", "root can use 'farheap swap'"};
  return {kNote, "nbd", "the kernel has no nbd driver, so 'farheap swap' can only serve a --socket",
          "use your distribution's kernel, with all of its modules"};
}

Finding CheckMemoryLimit(const Host& host) {
  const MemoryLimit limit(host.root);
  return {kOk, "memory",
          Format("the limit here is {}, and --local auto would now start at {}", FormatSize(limit.Bytes()),
                 FormatSize(limit.AutoBudget(0)))};
}

}  // namespace

Findings CheckSystem(const Host& host) {
  Findings findings = {CheckKernel(host), CheckUserfaultfd(host)};
  if (host.kernel) {
    findings.push_back(CheckFork(host));
    std::ranges::copy(CheckSwap(host), std::back_inserter(findings));
    std::ranges::copy(CheckTracing(host), std::back_inserter(findings));
  }
  findings.insert(findings.end(),
                  {CheckMemlock(host), CheckMemoryLimit(host), CheckFuse(host), CheckNbd(host)});
  return findings;
}

}  // namespace farheap::doctor
