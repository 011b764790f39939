#pragma once

#include <functional>
#include <map>
#include <string>

#include "host/service/pool.h"
#include "host/service/settings.h"

namespace farheap {

constexpr size_t kMostJobsOfAUser = 1024;

// The service's pools, and a record of what their jobs hold that outlasts the service. With that, a new
// service gives nobody the memory of a job that has not come back yet. A job is named by its pager's pid.
class Pools {
 public:
  explicit Pools(const HostSettings& settings);

  // Replaces the terms that the job has, if it is in a pool already.
  Status Join(pid_t pager, uid_t user, const HostMessage& join, Time now);
  void OnReport(pid_t pager, const HostMessage& report, Time now);
  void Disconnect(pid_t pager);
  void Leave(pid_t pager);
  // Moves memory, and calls `send` for each grant. Returns when it has to be called again.
  Time Run(Time now, const std::function<void(pid_t pager, const HostMessage& grant)>& send);
  // One kPool for each. With a user, the pools of other users' cgroups are left out.
  std::vector<HostMessage> List(uid_t user = 0) const;

 private:
  // A cgroup's pool is one user's, since the service cannot check what a job says of its limit.
  using Key = std::pair<std::string, std::optional<uid_t>>;
  struct Member {
    Key pool;
    uint64_t started_at = 0;
  };

  void Load(Time now);
  void Save();
  void ForgetEnded();

  const std::string record_path_;
  std::map<Key, Pool> pools_;
  std::map<pid_t, Member> members_;
  bool record_is_stale_ = false;
  bool warned_ = false;
};

}  // namespace farheap
