#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/base/result.h"
#include "common/os/cgroup.h"

namespace farheap {

inline constexpr uint64_t kSmallestBudget = 4 * kMiB;

// How much memory may stay local, as the user put it.
struct BudgetSetting {
  enum class Kind { kFixed, kShare, kAuto };

  Kind kind = Kind::kFixed;
  uint64_t bytes = 0;  // For kFixed.
  double share = 0;    // For kShare: above 0 and at most 1.
};

// "5%" or "5", as a share above 0 and up to 1.
Result<double> ParsePercentage(std::string_view text);
// A SIZE of at least 4M, a percentage such as "50%", or "auto".
Result<BudgetSetting> ParseBudget(std::string_view text);

// The memory that this process may use. Each call reads the kernel's files afresh, so it follows a limit
// that is changed.
class MemoryLimit {
 public:
  // How often an automatic budget should be worked out again.
  static constexpr Duration kAutoInterval = std::chrono::milliseconds(100);

  // `root` is put before every path under /proc and /sys. With `pid`, it is that process's memory instead.
  explicit MemoryLimit(std::string root = "", int pid = 0);
  explicit MemoryLimit(std::vector<MemoryCgroup> groups) : groups_(std::move(groups)) {}

  // The least limit of this process's cgroup and its ancestors, or else the host's RAM.
  uint64_t Bytes() const;

  // The same for all processes whose tightest limit is that of the same cgroup.
  std::string Name() const;
  // How much more can be used before the kernel would have to kill, less a small margin.
  uint64_t FreeBytes() const;
  // The budget in bytes now, for a job that has `local_bytes` local. Fails if a share comes to under 4M.
  Result<uint64_t> Resolve(const BudgetSetting& budget, uint64_t local_bytes = 0) const;

  // What the tightest limit leaves for a job that has `local_bytes` local, after all other use that the
  // kernel cannot reclaim and a margin, and less under memory pressure. At least 4M.
  uint64_t AutoBudget(uint64_t local_bytes) const;

 private:
  double StalledShare() const;

  std::string root_;
  std::vector<MemoryCgroup> groups_;
};

}  // namespace farheap
