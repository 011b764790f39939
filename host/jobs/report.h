#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace farheap {

// What a job, a mount or a swap device says of itself. Its strings come from the job, and may hold any bytes.
struct Report {
  enum class Kind : uint8_t { kJob, kMount, kSwap };
  struct Server {
    std::string url;
    std::string state;
    uint64_t granted_bytes = 0;
    uint64_t stored_bytes = 0;
  };
  struct CurvePoint {
    uint64_t budget_bytes = 0;
    uint64_t misses = 0;
  };

  struct PastBudget {
    uint64_t budget_bytes = 0, time_ns = 0, stall_ns = 0;
  };
  struct Latency {
    uint64_t p50 = 0, p90 = 0, p99 = 0, max = 0;
  };

  // Any JSON object will do, since the job may be of another version: what it lacks reads as zero.
  // A reply with an "error" is that error.
  static Result<Report> Parse(std::string_view reply);

  bool is_job() const { return kind == Kind::kJob; }
  // Puts in the pids and the cgroup that another namespace sees. `own_pid` returns 0 for a pid that it lacks.
  void Translate(const std::function<pid_t(pid_t)>& own_pid, pid_t listener);

  std::string json;  // The whole object, on one line of ASCII.
  pid_t pid = 0;
  Kind kind = Kind::kJob;
  std::string budget_mode;
  std::string hit_source;
  std::string pool;
  std::string cgroup;
  std::string scope;
  std::string program;  // Without its directory.
  bool all_local = false;
  bool resizing = false;  // Only in the reply to a change.
  std::string title;      // The command line, the mount point or the device.
  std::string loss;       // Why some of a mount's data is gone, if it is.
  std::vector<pid_t> pids;
  std::vector<pid_t> all_pids;
  std::vector<Server> servers;
  std::vector<CurvePoint> miss_curve;          // By rising budget.
  std::vector<CurvePoint> smaller_miss_curve;  // By falling budget.
  std::vector<PastBudget> budget_history;
  Latency miss_latency_ns;

  // Each number is named after its JSON key. Of a job:
  uint64_t pager_pid = 0, elapsed_seconds = 0, budget_bytes = 0, outside_bytes = 0, pending_bytes = 0,
           saved_bytes = 0;
  uint64_t local_bytes = 0, peak_local_bytes = 0, unevictable_bytes = 0, pager_peak_rss_bytes = 0;
  uint64_t faults = 0, demand_misses = 0, first_touches = 0, write_faults = 0, stall_ns = 0;
  uint64_t pages_prefetched = 0, prefetch_used = 0, pages_evicted = 0;
  uint64_t ceiling_bytes = 0;  // Only in the reply to a change under --max-stall.
  // Of a mount or a swap device:
  bool reserved = false;
  uint64_t size_bytes = 0, files = 0, used_bytes = 0, free_bytes = 0;
  // Of all:
  uint64_t remote_bytes = 0, spilled_bytes = 0, pages_fetched = 0, pages_written = 0;
  uint64_t pages_repaired = 0, pages_degraded = 0, checksum_failures = 0;
};

}  // namespace farheap
