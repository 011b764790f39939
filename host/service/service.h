#pragma once

#include <memory>
#include <mutex>

#include "common/os/fd.h"
#include "common/os/poller.h"
#include "host/service/pools.h"

namespace farheap {

// The host service's event loop. It never waits for a caller.
class HostService {
 public:
  static Result<std::unique_ptr<HostService>> Open(const HostSettings& settings);

  // Returns on SIGTERM or SIGINT.
  void Serve();
  // Any thread may call it.
  std::vector<HostMessage> ListPools() const;

 private:
  struct Caller {
    Fd socket;
    pid_t pid = 0;
    uid_t user = 0;
    bool joined = false;
    bool retired = false;  // It had joined, and no longer speaks for its job.
    Time since;
  };

  HostService(const HostSettings& settings, Poller callers, Poller jobs)
      : settings_(settings), callers_(std::move(callers)), jobs_(std::move(jobs)) {}

  Status Listen();
  void OpenToGroup();
  void Accept(Time now);
  // These return false if the caller is to be dropped.
  bool Hear(Caller& caller, Time now);
  bool Answer(Caller& caller, const HostMessage& request, const Fd& descriptor, Time now);
  void HearAll(Poller& poller, std::optional<Time> deadline);
  void Drop(int socket);
  // Ignores the connection of a job from now on, if it has one.
  void Retire(pid_t pager);

  const HostSettings settings_;
  Poller callers_;
  // The jobs in pools. They are heard once a round, which saves a wake-up for each report.
  Poller jobs_;
  Fd lock_;
  Fd listener_;
  Fd signals_;
  std::map<int, Caller> by_socket_;
  std::map<pid_t, int> socket_of_job_;
  std::map<uid_t, size_t> callers_of_user_;
  mutable std::mutex mutex_;
  std::optional<Pools> pools_;  // Guarded by mutex_.
  std::vector<epoll_event> events_;
  Time run_at_;
  bool awaits_group_ = false;
  bool stopping_ = false;
};

}  // namespace farheap
