#pragma once

#include <optional>

#include "common/os/poller.h"
#include "host/client/client.h"

namespace farheap {

// A job's place in a pool of the host service. While the service is away the job keeps its share, and tries
// to join again.
class PoolLink {
 public:
  // `join` has the job's terms. `token` is the poller's for the connection.
  PoolLink(std::string path, HostMessage join, Poller& poller, uint64_t token)
      : path_(std::move(path)), join_(join), poller_(poller), token_(token) {}

  // Joins as a new job, and waits for the first grant.
  Status AwaitGrant();
  // Asks to join as a job that has been running with this much, in place of any earlier connection. Never
  // waits.
  Status JoinWith(uint64_t local_bytes);
  // Takes one message.
  Status Receive(Time deadline);
  // Gives the job's share back. A job that only disconnects keeps it.
  void Leave();
  // The same, but the connection stays until the service has confirmed it.
  void AskToLeave();
  // Succeeds once the service has confirmed that. Never waits.
  Status HasLeft();
  void Disconnect();
  // Takes the grants that have come. True if there was any.
  bool OnReadable();
  // Sends a report, or tries to join with it if that is due.
  void Report(PoolReport report, Time now);

  bool connected() const { return client_.has_value(); }
  bool has_grant() const { return connected() && last_grant_ != 0; }
  uint64_t granted_bytes() const { return granted_bytes_; }
  uint64_t pool_bytes() const { return pool_bytes_; }

 private:
  Status Join(const PoolReport& report, Time deadline = {});

  const std::string path_;
  HostMessage join_;
  Poller& poller_;
  const uint64_t token_;
  std::optional<HostClient> client_;
  uint32_t last_grant_ = 0;
  uint64_t granted_bytes_ = 0;
  uint64_t pool_bytes_ = 0;
  Time join_at_;
  bool warned_ = false;
};

}  // namespace farheap
