#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/net/address.h"
#include "common/os/fd.h"
#include "fabric/discovery/etcd_reply.h"
#include "fabric/discovery/http_response.h"

// The few calls of etcd's v3 API that membership needs, through its JSON gateway.
namespace farheap::fabric::etcd {

struct EtcdUrl {
  static Result<EtcdUrl> Parse(std::string_view text);

  std::string text;
  HostAndPort address;
  std::string prefix;  // Of the keys of servers. It ends in a slash.
};

// Each call blocks for at most `timeout`, Watch aside, and fails with ECANCELED as soon as
// `cancel_fd` is readable.
class Client {
 public:
  Client(EtcdUrl endpoint, int cancel_fd, Duration timeout = std::chrono::seconds(5))
      : endpoint_(std::move(endpoint)), cancel_fd_(cancel_fd), timeout_(timeout) {}

  Result<Reply> List();
  // Returns once anything under the prefix has changed after `revision`, or may have.
  Status Watch(uint64_t revision);

  Result<uint64_t> GrantLease(std::chrono::seconds time_to_live);
  // False if the lease has lapsed.
  Result<bool> RenewLease(uint64_t lease);
  Status RevokeLease(uint64_t lease);
  Status Put(const std::string& name, const std::string& value, uint64_t lease);

  // The address from which etcd was last reached.
  const std::string& local_host() const { return local_host_; }

 private:
  struct Exchange {
    Fd socket;
    HttpResponse response;
  };

  Result<Fd> Connect(Time deadline);
  Result<Exchange> Post(std::string_view method, const std::string& body);
  Result<std::string> ReadLine(Exchange& exchange, std::optional<Time> deadline);
  Result<Reply> Call(std::string_view method, const std::string& body);
  Status Await(int socket, int16_t event, std::optional<Time> deadline) const;
  std::string RangeFields() const;

  EtcdUrl endpoint_;
  int cancel_fd_;
  Duration timeout_;
  std::string local_host_;
};

}  // namespace farheap::fabric::etcd
