#include "pager/linux/kernel_support.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/base/format.h"
#include "common/base/page.h"
#include "common/os/mapping.h"
#include "common/os/read_file.h"
#include "pager/linux/filter_probe.h"
#include "pager/linux/userfault/process_view.h"
#include "pager/protocol/capabilities.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

constexpr uint64_t kNeeded = UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_EVENT_REMAP |
                             UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_THREAD_ID |
                             UFFD_FEATURE_EXACT_ADDRESS;

int lent_device = -1;

// A userfaultfd takes one UFFDIO_API, so each question needs its own. Returns all that is on offer.
Result<uint64_t> Negotiate(uint64_t features) {
  const Result<Fd> fd = OpenUserfault();
  if (!fd) return fd.error();
  uffdio_api api{.api = UFFD_API, .features = features};
  if (ioctl(fd->get(), UFFDIO_API, &api) != 0) return SystemError("cannot set up userfaultfd");
  return uint64_t{api.features};
}

// A registered page of this process's own, on which to try what the manual does not promise.
struct TrialPage {
  static std::optional<TrialPage> Open() {
    Result<Mapping> page = Mapping::Anonymous(kPageSize);
    Result<Fd> fd = OpenUserfault();
    if (!page || !fd) return std::nullopt;
    const uffdio_range range{reinterpret_cast<uintptr_t>(page->data()), kPageSize};
    TrialPage trial{std::move(*page), std::move(*fd), range};
    if (trial.Call(UFFDIO_API, uffdio_api{.api = UFFD_API, .features = kUffdFeatureMarkers}) != 0 ||
        trial.Call(UFFDIO_REGISTER,
                   uffdio_register{range, UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP}) != 0)
      return std::nullopt;
    return trial;
  }

  int Call(unsigned long request, auto argument) const {
    return ioctl(fd.get(), request, &argument) == 0 ? 0 : errno;
  }

  Mapping page;
  Fd fd;
  uffdio_range range;
};

bool KeepsMarkers() {
  const std::optional<TrialPage> trial = TrialPage::Open();
  if (!trial ||
      trial->Call(UFFDIO_WRITEPROTECT, uffdio_writeprotect{trial->range, UFFDIO_WRITEPROTECT_MODE_WP}) != 0)
    return false;
  PageEntry entry = PageEntry::kMarker;
  ProcessView(getpid()).ReadEntries(PageAt(trial->range.start), {&entry, 1});
  return entry == PageEntry::kMarker && trial->Call(UFFDIO_ZEROPAGE, uffdio_zeropage{trial->range}) == EEXIST;
}

bool FillReplacesGuard() {
  constexpr int kGuardInstall = 102;
  alignas(kPageSize) static const std::byte kContents[kPageSize] = {};
  const std::optional<TrialPage> trial = TrialPage::Open();
  return trial && madvise(trial->page.data(), kPageSize, kGuardInstall) == 0 &&
         trial->Call(UFFDIO_COPY,
                     uffdio_copy{trial->range.start, reinterpret_cast<uintptr_t>(kContents), kPageSize}) == 0;
}

KernelSupport::Tracing ReadYamaScope(bool has_ptrace_capability) {
  using enum KernelSupport::Tracing;
  const std::string scope = ReadTrimmed("/proc/sys/kernel/yama/ptrace_scope");
  if (scope == "3") return kNone;
  if (has_ptrace_capability) return kAll;
  return scope == "2" ? kNone : scope == "1" ? kThoseThatAsk : kAll;
}

}  // namespace

std::string KernelSupport::WhyNotWithoutPreload() const {
  if (!can_move) return "Linux before 6.8 cannot evict safely without the preload; use a newer kernel";
  if (!has_markers)
    return "this kernel does not keep userfaultfd's markers as farheap expects; report that with its version";
  if (!deadly_trace_call.empty())
    return Format("a seccomp filter kills for the system call {}; allow it", deadly_trace_call);
  if (!follows_forks)
    return "following a fork without the preload takes CAP_SYS_PTRACE; use sudo, or start the host service";
  return {};
}

Result<Fd> OpenUserfault() {
  Fd fd(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC)));
  if (fd) return fd;
  const int code = errno;
  if (const Fd device = OpenUserfaultDevice()) fd.Reset(ioctl(device.get(), USERFAULTFD_IOC_NEW, O_CLOEXEC));
  if (fd) return fd;
  // The kernel lets anybody handle user-mode faults, so only a filter refuses that too.
  const Fd user_mode(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)));
  if (!user_mode && prctl(PR_GET_SECCOMP) > 0) {
    return Error{
        "cannot open userfaultfd: a seccomp filter forbids it; allow the system call, or give the "
        "container the device (docker run --device /dev/userfaultfd)",
        EPERM};
  }
  if (code == ENOSYS) {
    return Error{"cannot open userfaultfd: this kernel lacks it; boot one with CONFIG_USERFAULTFD", code};
  }
  return SystemError("cannot open userfaultfd", code == EPERM ? EACCES : code,
                     "get access to /dev/userfaultfd (join the group 'farheap'), or see 'farheap doctor'");
}

void UseLentDevice(Fd device) { lent_device = device.Release(); }

Fd OpenUserfaultDevice() {
  return Fd(lent_device >= 0 ? fcntl(lent_device, F_DUPFD_CLOEXEC, 0)
                             : open("/dev/userfaultfd", O_RDWR | O_CLOEXEC));
}

Result<KernelSupport> ProbeKernel() {
  std::optional<std::string> call = FindDeadlyCall({kPagerCalls, kAgentCalls, kDescriptorCalls});
  if (!call && HasCapabilities()) call = FindDeadlyCall({kCapabilityCalls});
  if (call) {
    return Error{Format("cannot page: a seccomp filter kills for the system call {0}; allow it (in a systemd "
                        "unit: SystemCallFilter={0})",
                        *call),
                 ECANCELED};
  }
  const Result<uint64_t> offered = Negotiate(0);
  if (!offered) return offered.error();
  if ((*offered & kNeeded) != kNeeded) {
    return Error{"cannot page: this kernel's userfaultfd cannot write-protect; use Linux 6.1 or later",
                 ENOSYS};
  }
  KernelSupport support{.features = kNeeded | (*offered & kUffdFeatureMove)};
  support.can_move = (*offered & kUffdFeatureMove) != 0;
  support.follows_forks = static_cast<bool>(Negotiate(UFFD_FEATURE_EVENT_FORK));
  if (support.follows_forks) support.features |= UFFD_FEATURE_EVENT_FORK;
  support.tracing = ReadYamaScope(support.follows_forks);
  support.deadly_trace_call = FindDeadlyCall({kTraceCalls}).value_or("");
  support.has_markers = support.can_move && KeepsMarkers();
  support.fill_replaces_guard = support.has_markers && FillReplacesGuard();
  if (support.has_markers) support.features |= kUffdFeatureMarkers;
  return support;
}

}  // namespace farheap
