#include "common/os/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "common/base/less.h"
#include "common/os/read_file.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {
namespace {

// The margin takes what grows between two looks (stacks, page tables, new processes, pages on their way
// out) and leaves room for the page cache.
constexpr uint64_t kMarginShare = 8;
constexpr uint64_t kLeastMargin = 16 * kMiB;
// However hard the pressure, a job that gave up more would only trade the kernel's stalls for its own.
constexpr double kMostYielded = 0.5;

uint64_t RoomUnder(uint64_t limit, uint64_t unreclaimable, uint64_t local_bytes) {
  return Less(limit, Less(unreclaimable, local_bytes) + std::max(limit / kMarginShare, kLeastMargin));
}

uint64_t HostRam(std::string_view meminfo) {
  const std::optional<uint64_t> kib = NumberAfter(meminfo, "MemTotal:");
  return kib ? *kib * kKiB : static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * kPageSize;
}

}  // namespace

Result<double> ParsePercentage(std::string_view text) {
  text = Trim(text);
  if (text.find(',') != std::string_view::npos) {
    return Error{Quoted(text) + " has a comma (','); use a decimal point, as in 12.5%", EINVAL};
  }
  const std::string_view digits = Trim(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
  double percent = 0;
  const auto [end, failure] =
      std::from_chars(digits.begin(), digits.end(), percent, std::chars_format::fixed);
  const bool in_range = percent > 0 && percent <= 100;
  if (failure != std::errc() || end != digits.end() || !in_range) {
    return Error{Quoted(text) + " is not a percentage above 0 and up to 100; write it like 50%", EINVAL};
  }
  return percent / 100;
}

Result<BudgetSetting> ParseBudget(std::string_view text) {
  const std::string_view word = Trim(text);
  if (Lowercase(word) == "auto") return BudgetSetting{.kind = BudgetSetting::Kind::kAuto};
  if (word.ends_with('%')) {
    const Result<double> share = ParsePercentage(word);
    if (!share) return share.error();
    return BudgetSetting{.kind = BudgetSetting::Kind::kShare, .share = *share};
  }
  const Result<uint64_t> bytes = ParseSize(text);
  if (!bytes) return bytes.error();
  if (*bytes < kSmallestBudget) {
    const bool bare = word.find_first_not_of("0123456789") == std::string_view::npos;
    return Error{"a budget of " + Quoted(word) + " is too small to work; give at least 4M" +
                     (bare ? " (a bare number is bytes)" : ""),
                 EINVAL};
  }
  return BudgetSetting{.bytes = *bytes};
}

MemoryLimit::MemoryLimit(std::string root, int pid)
    : root_(std::move(root)),
      groups_(MemoryCgroup::OfProcess(root_, pid != 0 ? std::to_string(pid) : "self")) {}

uint64_t MemoryLimit::Bytes() const {
  uint64_t least = HostRam(ReadTrimmed(root_ + "/proc/meminfo"));
  for (const MemoryCgroup& group : groups_) least = std::min(least, group.Limit().value_or(least));
  return least;
}

std::string MemoryLimit::Name() const {
  const uint64_t least = Bytes();
  // Of equal limits, the outermost is the one that is reached.
  for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
    if (group->Limit() == least) return "cgroup:" + std::to_string(group->Id());
  }
  return "cgroup:none";
}

uint64_t MemoryLimit::FreeBytes() const {
  const std::string meminfo = ReadTrimmed(root_ + "/proc/meminfo");
  uint64_t free = NumberAfter(meminfo, "MemAvailable:").value_or(HostRam(meminfo) / kKiB) * kKiB;
  for (const MemoryCgroup& group : groups_) {
    if (const std::optional<uint64_t> limit = group.Limit())
      free = std::min(free, Less(*limit, group.UnreclaimableBytes()));
  }
  // Page tables and the pager's own records grow with the pages.
  return Less(free, free / 64 + 2 * kMiB);
}

Result<uint64_t> MemoryLimit::Resolve(const BudgetSetting& budget, uint64_t local_bytes) const {
  if (budget.kind == BudgetSetting::Kind::kFixed) return budget.bytes;
  if (budget.kind == BudgetSetting::Kind::kAuto) return AutoBudget(local_bytes);
  const uint64_t limit = Bytes();
  const uint64_t bytes = RoundDownToPage(static_cast<uint64_t>(static_cast<double>(limit) * budget.share));
  if (bytes < kSmallestBudget) {
    return Error{"that share of " + FormatSize(limit) + " is a budget of " + FormatSize(bytes) +
                     ", too small to work; give at least 4M",
                 EINVAL};
  }
  return bytes;
}

uint64_t MemoryLimit::AutoBudget(uint64_t local_bytes) const {
  const std::string meminfo = ReadTrimmed(root_ + "/proc/meminfo");
  const uint64_t ram = HostRam(meminfo);
  const uint64_t available = NumberAfter(meminfo, "MemAvailable:").value_or(ram / kKiB) * kKiB;
  // A busy host may never have an eighth of its RAM free, so its margin is also bounded by what is.
  uint64_t room = std::max(RoomUnder(ram, Less(ram, available), local_bytes), (available + local_bytes) / 2);
  for (const MemoryCgroup& group : groups_) {
    if (const std::optional<uint64_t> limit = group.Limit()) {
      room = std::min(room, RoomUnder(*limit, group.UnreclaimableBytes(), local_bytes));
    }
  }
  room -= static_cast<uint64_t>(static_cast<double>(room) * std::min(StalledShare(), kMostYielded));
  return std::max(room / kMiB * kMiB, kSmallestBudget);
}

// The share of the last ten seconds in which some task waited for the kernel to reclaim memory.
double MemoryLimit::StalledShare() const {
  constexpr std::string_view kStart = "some avg10=";
  std::string pressure = groups_.empty() ? "" : ReadTrimmed(groups_.front().PressureFile());
  if (pressure.empty()) pressure = ReadTrimmed(root_ + "/proc/pressure/memory");
  double percent = 0;
  if (pressure.starts_with(kStart))
    std::from_chars(&pressure[kStart.size()], &pressure[pressure.size()], percent);
  return percent / 100;
}

}  // namespace farheap
