#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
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

struct HostAndPort {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;

  std::string ToString() const;
};

// HOST[:PORT] or [IPV6][:PORT], as in a URL. The error does not quote the text.
Result<HostAndPort> ParseHostAndPort(std::string_view text, uint16_t default_port);
// HOST:PORT, [HOST]:PORT, or :PORT for every IPv4 address. Only LookUp checks the host.
Result<HostAndPort> ParseListenAddress(std::string_view text);
// An IPv4 or IPv6 address without a port, in brackets or not. Returns it without them.
Result<std::string> ParseIpAddress(std::string_view text);

// This host's first address of that family that is neither loopback nor link-local, on an interface that is
// up.
std::optional<Address> FirstOutwardAddress(int family);

// The host's distinct addresses, at least one, in the resolver's order of preference. On failure, `reason`
// gets the resolver's own words.
Result<std::vector<Address>> LookUp(const std::string& host, uint16_t port, std::string* reason = nullptr);

}  // namespace farheap
