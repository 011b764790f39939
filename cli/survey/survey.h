#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/os/proc_files.h"

namespace farheap {

// Finds out how much of some processes' memory goes unused. It clears their accessed bits, and later has the
// kernel count those that are set again.
class Survey {
 public:
  struct Finding {
    pid_t pid = 0;
    std::vector<std::string> command;
    uint64_t resident_bytes = 0;  // Anonymous and shared.
    uint64_t cold_bytes = 0;
    uint64_t cold_shared_bytes = 0;
    uint64_t huge_bytes = 0;  // In huge pages, each of which counts as used if any part of it is.
  };

  // The processes with at least this much anonymous and shared memory that the caller may watch.
  static std::vector<pid_t> LargeProcesses(uint64_t least_bytes);

  Status Watch(pid_t pid);
  // Also watches the processes that share memory with those, since a page is cold only if none uses it.
  void WatchSharers(const std::set<pid_t>& left_out);
  // One for each process that was passed to Watch, in that order. It is an error if the process has ended.
  std::vector<Result<Finding>> Finish() const;

 private:
  std::vector<ProcessStat> watched_;
  std::vector<pid_t> sharers_;
};

}  // namespace farheap
