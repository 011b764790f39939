#pragma once

#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "fabric/discovery/etcd_reply.h"
#include "fabric/discovery/etcd_settings.h"

// The few calls of etcd's v3 API that membership needs, through its JSON gateway.
namespace farheap::fabric::etcd {

// Each call tries the endpoints in turn, from the one that last answered. It blocks for at most `timeout` in
// all, Watch and logging in aside, and fails with ECANCELED as soon as `cancel_fd` is readable.
class Client {
 public:
  Client(Access access, int cancel_fd, Duration timeout = std::chrono::seconds(5))
      : access_(std::move(access)), cancel_fd_(cancel_fd), timeout_(timeout) {}

  Result<Reply> List();
  // Returns once anything under the prefix has changed after `revision`, or may have.
  Status Watch(uint64_t revision);

  Result<uint64_t> GrantLease(std::chrono::seconds time_to_live);
  // False if the lease has lapsed.
  Result<bool> RenewLease(uint64_t lease);  // If this fails, the lease lapses by itself.
  void RevokeLease(uint64_t lease);
  Result<Reply> Get(const std::string& name);
  Status Put(const std::string& name, const std::string& value, uint64_t lease);

  // The address from which etcd was last reached.
  const std::string& local_host() const { return local_host_; }

 private:
  Result<Reply> Call(std::string_view method, const std::string& fields, size_t lines = 0);
  // These use the present endpoint only.
  Result<Reply> CallLoggedIn(std::string_view method, const std::string& fields, size_t lines);
  Result<Reply> Send(std::string_view method, const std::string& fields, size_t lines);
  std::string RangeFields() const;

  Access access_;
  int cancel_fd_;
  Duration timeout_;
  size_t endpoint_ = 0;
  std::string token_;
  std::string local_host_;
};

}  // namespace farheap::fabric::etcd
