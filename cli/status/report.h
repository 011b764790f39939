#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace farheap {

// What a job or a mount says of itself. Its strings are the job's own words: any bytes.
struct Report {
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

  // Any JSON object will do, since the job may be of another version: what it lacks reads as zero.
  // A reply with an "error" is that error.
  static Result<Report> Parse(std::string_view reply);

  // By its JSON key, with a dot for a nested one: "faults", "miss_latency_ns.p50".
  uint64_t Count(std::string_view key) const;
  pid_t pid() const { return static_cast<pid_t>(Count("pid")); }

  std::string json;  // The whole object, on one line of ASCII.
  bool is_mount = false;
  bool automatic_budget = false;
  std::string title;  // The command line or the mount point.
  std::string loss;   // Why some of a mount's data is gone, if it is.
  std::vector<pid_t> pids;
  std::map<std::string, uint64_t, std::less<>> counts;
  std::vector<Server> servers;
  std::vector<CurvePoint> miss_curve;  // By rising budget.
};

}  // namespace farheap
