#include "pager/linux/hazards/process_hazards.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/base/format.h"
#include "common/os/worker.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {
namespace {

using enum Clearance::Verdict;

// A longer scan would keep faults waiting.
constexpr size_t kMostDescriptorsInLoop = 32;
constexpr size_t kManyDescriptors = 500;
constexpr Duration kLongestBlock = std::chrono::milliseconds(20);
// Without a known hazard, the time between scans is this many times their cost.
constexpr int kPauseAfterChange = 50;
constexpr int kPauseWithoutChange = 500;

std::optional<bool> IsSoftDirty(const Fd& pagemap, uint64_t address) {
  constexpr unsigned kSoftDirtyBit = 55;
  uint64_t entry = 0;
  if (pread(pagemap.get(), &entry, sizeof entry, static_cast<off_t>(address / kPageSize * sizeof entry)) !=
      sizeof entry)
    return std::nullopt;
  return (entry >> kSoftDirtyBit & 1U) != 0;
}

bool KernelHasSoftDirtyBits() {
  const Fd pagemap = ProcDirectory::Self().Open("pagemap", O_RDONLY);
  return IsSoftDirty(pagemap, reinterpret_cast<uintptr_t>(&pagemap)).value_or(false);
}

}  // namespace

HostHazards::HostHazards(bool may_copy_descriptors)
    : tcp_protocols(open("/proc/sys/net/ipv4/tcp_available_ulp", O_RDONLY | O_CLOEXEC)),
      may_copy_descriptors(may_copy_descriptors),
      has_soft_dirty_bits(KernelHasSoftDirtyBits()) {}

bool HostHazards::MayHaveKernelTls() const {
  std::array<char, 128> names;
  const ssize_t size = pread(tcp_protocols.get(), names.data(), names.size(), 0);
  return size < 0 ||
         std::string_view(names.data(), static_cast<size_t>(size)).find("tls") != std::string::npos;
}

Clearance ProcessHazards::Look() {
  if (background_) return AwaitScan();
  // The thread is checked after its files have been read, because those of one that has exited are missing.
  Result<uint64_t> tls_sockets = host_.MayHaveKernelTls() ? thread_.KernelTlsReceivers() : uint64_t{0};
  ino_t id = MountNamespaceId();
  if (id == 0) {
    if (!FindThread()) {
      const bool hidden = ListThreads(pid_).empty() && kill(pid_, 0) == 0;
      return {kNotNow, hidden ? "/proc does not show it to the pager; mount /proc without hidepid" : ""};
    }
    tls_sockets = thread_.KernelTlsReceivers();
    id = MountNamespaceId();
  }
  if (std::exchange(mount_namespace_id_, id) != id || id == 0)
    mount_namespace_ = host_.mounts.Of(thread_, id);
  if (HasClearedSoftDirtyBits()) {
    return {kNever,
            "it uses soft-dirty bits, which a far page loses; turn off its incremental collection or "
            "checkpoints"};
  }
  return Scan(
      {pid_, thread_, mount_namespace_->Current(), tls_sockets.value_or(1) != 0, host_.may_copy_descriptors});
}

ino_t ProcessHazards::MountNamespaceId() {
  if (!namespace_link_) namespace_link_ = thread_.Open("ns/mnt", O_PATH | O_NOFOLLOW);
  constexpr std::string_view kStart = "mnt:[";
  std::array<char, 32> link{};
  if (readlinkat(namespace_link_.get(), "", link.data(), link.size() - 1) < 0)
    return thread_.Namespace("mnt");
  return std::strtoull(&link[kStart.size()], nullptr, 10);
}

bool ProcessHazards::FindThread() {
  namespace_link_.Reset();
  for (const pid_t tid : ListThreads(pid_)) {
    thread_ = ProcDirectory::Of(pid_, tid);
    const ProcFields status = thread_.Status();
    // The agent has a descriptor table of its own.
    if (status.Number("VmRSS") && status.Text("Name") != kAgentThreadName) return true;
  }
  thread_ = ProcDirectory::Of(pid_, 0);
  return false;
}

// Every page of a mapping shows as soft-dirty until the bits are first cleared. The mappings that exec made
// are the oldest. A process that may not be dumped cannot open clear_refs either.
bool ProcessHazards::HasClearedSoftDirtyBits() {
  if (!host_.has_soft_dirty_bits) return false;
  if (!pagemap_) pagemap_ = thread_.Open("pagemap", O_RDONLY);
  if (pagemap_ && unwritten_addresses_.empty()) {
    for (const auto& [type, address] : thread_.AuxiliaryVector()) {
      if (type == AT_PHDR || type == AT_SYSINFO_EHDR) unwritten_addresses_.push_back(address);
    }
  }
  // The program may have unmapped one of them.
  return !unwritten_addresses_.empty() && std::ranges::none_of(unwritten_addresses_, [&](uint64_t address) {
    return IsSoftDirty(pagemap_, address).value_or(true);
  });
}

Clearance ProcessHazards::Scan(DescriptorScan::Subject subject) {
  const Duration pause = Clock::now() - scanned_at_;
  const bool was_likely = std::exchange(scans_every_time_, subject.has_hazards());
  // The pages of these orders may not have been protected.
  if (scans_every_time_ && !was_likely) return {kNotNow};
  const bool may_skip = was_safe_ && !scans_every_time_;
  if (may_skip && pause < kPauseAfterChange * scan_cost_) return {};
  const size_t descriptors = thread_.DescriptorCount();
  // Many processes share the time that ten may take.
  const Duration longest_pause = kPauseWithoutChange * scan_cost_ * std::max(host_.processes, 10) / 10;
  if (may_skip && descriptors == descriptors_ && pause < longest_pause) return {};
  descriptors_ = descriptors;

  const bool is_short = descriptors <= kMostDescriptorsInLoop;
  auto scan = std::make_shared<TimedScan>(std::move(subject));
  if (is_short) scan->Run(false);
  if (scan->outcome.verdict != kNotYet) return NoteScan(*scan);
  scan->done = false;
  if (Result<std::thread> thread = StartThread([scan] { scan->Run(true); })) {
    thread->detach();
    background_ = std::move(scan);
    return {kNotYet};
  }
  if (!is_short) scan->Run(false);
  if (scan->outcome.verdict == kNotYet)
    scan->outcome = {kNotNow, "the pager cannot start a thread; raise the limit on processes"};
  return NoteScan(*scan);
}

void ProcessHazards::TimedScan::Run(bool may_wait) {
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  outcome = scan.Run(may_wait);
  cost = CpuTime(CLOCK_THREAD_CPUTIME_ID) - before;
  done = true;
}

Clearance ProcessHazards::AwaitScan() {
  if (!background_->done)
    return {background_->scan.blocked_since() < Clock::now() - kLongestBlock ? kBlocked : kNotYet};
  return NoteScan(*std::exchange(background_, nullptr));
}

Clearance ProcessHazards::NoteScan(const TimedScan& ended) {
  Clearance outcome = ended.outcome;
  scanned_at_ = Clock::now();
  scan_cost_ = ended.cost;
  was_safe_ = outcome.verdict == kSafe;
  if (was_safe_ && scans_every_time_ && descriptors_ > kManyDescriptors) {
    outcome.reason = Format(
        "the pager examines its {} descriptors before each batch, because this host has a network or FUSE "
        "file system or uses kernel TLS; pass --assume-no-refused-facilities if it uses none",
        descriptors_);
  }
  return outcome;
}

}  // namespace farheap
