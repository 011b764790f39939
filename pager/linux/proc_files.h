#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/range.h"

namespace farheap {

// From /proc/PID/stat.
struct ProcessStat {
  // Nothing if the process has ended, or is a zombie.
  // With `tid`, it is of that thread alone.
  static std::optional<ProcessStat> Read(pid_t pid, pid_t tid = 0);

  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  char state = 0;
  uint64_t threads = 0;
  uint64_t started_at = 0;  // In clock ticks. With the pid, it tells processes apart.
  uint64_t cpu_ticks = 0;
  uint64_t resident_pages = 0;
  int exit_status = 0;  // Of the first thread, if that has exited.

  bool operator==(const ProcessStat&) const = default;
};

// One line of /proc/PID/maps.
struct MapsLine {
  ByteRange addresses;
  std::string permissions;  // Such as "rw-p".
  uint64_t offset = 0;
  std::string name;
};

// Empty if they cannot be read.
std::vector<MapsLine> ReadMaps(pid_t pid);
// The directory in /proc of a thread that still has the process's memory. The first thread may have exited.
std::string LiveThreadDirectory(pid_t pid);
// The numbers among the names in a directory.
std::vector<pid_t> ListIds(const std::string& directory);

}  // namespace farheap
