#pragma once

#include <atomic>
#include <string>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "pager/core/statistics.h"
#include "pager/daemon/report/statistics_file.h"
#include "pager/protocol/credentials.h"

namespace farheap {

// What the pager leaves for its supervisor, in memory that they share.
struct SupervisorState {
  enum class Ending {
    kUnforeseen,
    kJobOver,  // Or never begun.
    kStopJob,
  };

  // Allocates nothing.
  void StopJob(std::string_view why) {
    reason.Clear().Add(why);
    ending = Ending::kStopJob;
  }

  std::atomic<Ending> ending = Ending::kJobOver;
  // Otherwise only the processes that depend on the pager are stopped, and the command may be none of them.
  bool stops_command = true;
  TextBuffer<2048> reason;
  Duration cpu_time{};  // The pager's, a moment ago.
  Statistics statistics{};
};

// Starts a process that shares this one's descriptor table, so that no userfaultfd closes when this one
// dies, and that then stops the job. Call it before any thread is started.
Status StartSupervisor(const JobCredentials& credentials, const SupervisorState& state, const Fd& command,
                       StatisticsFile& stats_file);

}  // namespace farheap
