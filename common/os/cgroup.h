#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace farheap {

// One control group with a memory controller, of version 1 or 2. Each call reads its files afresh.
class MemoryCgroup {
 public:
  // A process's group, then its ancestors as far as they are visible. `root` is put before every path.
  static std::vector<MemoryCgroup> OfProcess(const std::string& root, const std::string& pid = "self");

  // The same for the group that has this directory.
  static std::vector<MemoryCgroup> At(const std::string& directory);

  const std::string& directory() const { return directory_; }
  // The number of its directory, which is the same in every namespace.
  uint64_t Id() const;
  // The least of the limits at which the kernel kills or throttles, if any is set.
  std::optional<uint64_t> Limit() const;
  // The one at which it kills.
  std::optional<uint64_t> HardLimit() const {
    return ReadNumber(version1_ ? "memory.limit_in_bytes" : "memory.max");
  }
  // What it has in swap and not in RAM too.
  uint64_t SwappedBytes() const;
  // What the group uses, less the caches that the kernel can drop at once.
  uint64_t UnreclaimableBytes() const;
  // Whether it may use no swap, and has nothing there. Version 1 cannot promise that.
  bool KeptOutOfSwap() const {
    return ReadNumber("memory.swap.max") == 0 && ReadNumber("memory.swap.current") == 0;
  }
  // How many cores' worth of time the group may use, rounded up, if version 2 limits that.
  std::optional<uint64_t> Cores() const;
  // Where the kernel reports this group's stalls on memory. Version 1 has no such file.
  std::string PressureFile() const { return directory_ + "/memory.pressure"; }

 private:
  MemoryCgroup(std::string directory, bool version1)
      : directory_(std::move(directory)), version1_(version1) {}
  std::optional<uint64_t> ReadNumber(const char* file) const;

  std::string directory_;
  bool version1_;
};

// The path of the process's group, as /proc shows it. Empty if the process has ended.
std::string CgroupNameOf(pid_t pid);

// A service manager ends a session or a unit by killing all processes of its cgroup. So unless this process
// is in the same cgroup as `other`, it moves to one that nobody manages: "farheap", at the top of version 2's
// tree. Only root can do that, and anybody else stays.
void LeaveCgroupUnlessShared(pid_t other);

}  // namespace farheap
