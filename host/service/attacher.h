#pragma once

#include <map>
#include <string>

#include "common/base/clock.h"
#include "host/service/settings.h"

namespace farheap {

// Runs 'farheap attach' for the units and cgroups that the settings name, whenever one has no job. A group
// that an operator has detached stays so until it restarts.
class Attacher {
 public:
  // `program` is the path of `farheap`.
  Attacher(HostSettings settings, std::string program)
      : settings_(std::move(settings)), program_(std::move(program)) {}

  [[noreturn]] void Run();

 private:
  // One life of a group, from its start to its stop.
  struct Life {
    std::pair<pid_t, uint64_t> oldest_process;  // With the time of its start.
    std::optional<ProcessStat> pager;
    Time retry_at;
    Duration retry_after = std::chrono::seconds(1);
  };

  void Look(const AttachRule& rule, const CgroupTree& group, Life& life) const;
  bool Attach(const AttachRule& rule, const CgroupTree& group) const;

  const HostSettings settings_;
  const std::string program_;
  std::map<std::string, Life> lives_;  // By directory.
};

}  // namespace farheap
