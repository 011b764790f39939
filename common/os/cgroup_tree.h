#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/os/proc_files.h"

namespace farheap {

// A control group, with all the groups below it.
struct CgroupTree {
  // `path` is the group's directory, or its name. It must not be the top group.
  static Result<CgroupTree> Find(const std::string& path);
  // The group of a systemd unit that is running. A name without a suffix is a service's.
  static Result<CgroupTree> OfUnit(const std::string& unit);
  // These two take the shell's wildcards.
  static std::vector<CgroupTree> FindAll(const std::string& pattern);
  static std::vector<CgroupTree> OfUnits(const std::string& pattern);

  std::set<pid_t> Processes() const;
  std::optional<ProcessStat> OldestProcess() const;
  // Whether the group of that name is this one, or lies above or below it.
  bool Overlaps(const std::string& other) const;

  std::string directory;
  std::string name;  // As in /proc/PID/cgroup, such as "/system.slice/nginx.service".
};

}  // namespace farheap
