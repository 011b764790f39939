#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <vector>

#include "common/base/clock.h"
#include "host/client/message.h"

namespace farheap {

// Divides RAM among jobs. It makes no system call and reads no clock.
//
// Each round moves the jobs' *targets* towards those whose stalls memory would cut most. A lower target is
// granted at once. A higher one is granted only out of memory that the other jobs have reported to have given
// up.
class Pool {
 public:
  using JobId = uint64_t;
  static constexpr Duration kRound = std::chrono::milliseconds(250);

  struct Terms {
    uid_t user = 0;
    uint64_t min_bytes = 0;
    uint64_t weight = 1;
    bool are_new = false;
  };
  struct Grant {
    JobId job;
    uint32_t number;
    uint64_t bytes;
  };
  struct Job : Terms {
    PoolReport report;
    uint64_t granted = 0;  // Zero while a new job waits for its first grant.
    uint64_t held = 0;     // The most that it may be using.
    uint64_t target = 0;
    uint32_t grants = 0;
    bool reachable = true;
    double gain = 0;        // Weighted, and slow to fall.
    double step = 0;        // The share of its budget that it may lose in a round.
    uint64_t may_give = 0;  // In this round.
    Time reported_at;
    Time progress_at;  // When it last held no more than its grant, or less than before.
  };

  // A pool of no size stands for a cgroup, and is as large as its jobs report that to be.
  explicit Pool(uint64_t bytes) : follows_limit_(bytes == 0), bytes_(bytes) {}

  // Fails if a new job's minimum does not fit. A job with a budget has it from before, and is taken unless
  // its terms are new.
  Status Join(JobId id, Terms terms, const PoolReport& report, Time now);
  // The job keeps what it holds, and gets no grants until it joins again.
  void Disconnect(JobId id) { jobs_.at(id).reachable = false; }
  void Leave(JobId id) { jobs_.erase(id); }
  void OnReport(JobId id, uint32_t last_grant, const PoolReport& report, Time now);
  // Plans a round if one is due, and returns the grants to send.
  std::vector<Grant> Run(Time now);
  // Whether a job waits for memory that another is giving up.
  bool Moving(Time now) const;

  uint64_t bytes() const { return bytes_; }
  const std::map<JobId, Job>& jobs() const { return jobs_; }

 private:
  // A user holds more than both an equal share and the grants of the jobs that can be reached.
  struct Excess {
    Time since;     // Or since the user last gave up much of it.
    uint64_t held;  // At that time.
  };

  void Plan(Time now);
  void PrepareRound(Time now);
  // Lowers other jobs' targets by up to `bytes` for `taker`, or for the pool's own sake if that is null.
  uint64_t Take(uint64_t bytes, const Job* taker, Time now);
  uint64_t MayTake(const Job& giver, const Job* taker, bool unused_only, Time now) const;
  void Spread(uint64_t bytes, Time now);
  void WatchUsers(Time now);
  // The sum of `bytes` over the jobs, without what has been written off.
  uint64_t Counted(const std::function<uint64_t(const Job&)>& bytes, Time now) const;
  uint64_t FairShare() const { return bytes_ / std::max<size_t>(by_user_.size(), 1); }
  void SetTarget(Job& job, uint64_t bytes);

  const bool follows_limit_;
  uint64_t bytes_;
  std::map<JobId, Job> jobs_;
  std::vector<Job*> by_gain_;          // Rising.
  std::map<uid_t, uint64_t> by_user_;  // The sum of each user's targets.
  std::map<uid_t, Excess> excess_;
  Time planned_at_;
};

}  // namespace farheap
