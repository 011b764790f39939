#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace farheap {

// An IPv4 or IPv6 address with a port.
class Address {
 public:
  explicit Address(const sockaddr* address);
  // What a socket is bound to.
  static Result<Address> OfSocket(int fd);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t size() const;
  int family() const { return storage_.ss_family; }

  std::string Host() const;
  uint16_t Port() const;
  bool IsLoopback() const;
  bool IsWildcard() const;

 private:
  sockaddr_storage storage_{};
};

// The host's distinct addresses, at least one, in the resolver's order of preference.
Result<std::vector<Address>> LookUp(const std::string& host, uint16_t port);

}  // namespace farheap
