#include "common/net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>

#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {
namespace {

socklen_t SizeOf(int family) { return family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in); }

struct AddressText {
  std::string host;
  std::string_view rest;  // What follows the host: empty or ":PORT" if the text is well formed.
  bool bracketed = false;
};

AddressText SplitAddress(std::string_view text) {
  if (const size_t end = text.rfind(']'); text.starts_with('[') && end != std::string_view::npos)
    return {std::string(text.substr(1, end - 1)), text.substr(end + 1), true};
  const size_t colon = std::min(text.find(':'), text.size());
  return {std::string(text.substr(0, colon)), text.substr(colon)};
}

bool IsHostName(std::string_view host) {
  constexpr size_t kMaxHostBytes = 253;
  return host.size() <= kMaxHostBytes && std::all_of(host.begin(), host.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
         });
}

// An IPv6 address may be followed by %ZONE, which is not checked.
bool IsIpAddress(int family, const std::string& host) {
  const std::string address = family == AF_INET6 ? host.substr(0, host.find('%')) : host;
  in6_addr parsed{};
  return address.find('\0') == std::string::npos && inet_pton(family, address.c_str(), &parsed) == 1;
}

}  // namespace

std::string HostAndPort::ToString() const {
  return host.find(':') == std::string::npos ? Format("{}:{}", host, port) : Format("[{}]:{}", host, port);
}

Result<HostAndPort> ParseHostAndPort(std::string_view text, uint16_t default_port) {
  const auto [host, rest, bracketed] = SplitAddress(text);
  if (text.starts_with('[')) {
    const size_t zone = host.find('%');
    if (!IsIpAddress(AF_INET6, host) || (zone != std::string::npos && !IsHostName(host.substr(zone + 1))))
      return Error{"the brackets hold no IPv6 address; write it like [::1]:7470", EINVAL};
  } else if (std::count(text.begin(), text.end(), ':') > 1) {
    return Error{"it has too many colons; put an IPv6 address in brackets, like [::1]:7470", EINVAL};
  } else if (host.empty() || !IsHostName(host)) {
    return Error{"the host is missing or invalid; give a name, an IPv4 address or [IPv6]", EINVAL};
  }
  HostAndPort address{host, default_port};
  if (rest.empty()) return address;
  const auto [stop, problem] = std::from_chars(rest.begin() + 1, rest.end(), address.port);
  if (rest[0] == ':' && problem == std::errc() && stop == rest.end()) return address;
  return Error{"the port is invalid; give a number up to 65535", EINVAL};
}

Result<HostAndPort> ParseListenAddress(std::string_view text) {
  const auto [host, rest, bracketed] = SplitAddress(Trim(text));
  const Result<uint64_t> port = ParseCount(rest.starts_with(':') ? rest.substr(1) : "", 0, UINT16_MAX);
  if (port && (bracketed || host.find_first_of("/[] ") == std::string::npos))
    return HostAndPort{host.empty() ? "0.0.0.0" : host, static_cast<uint16_t>(*port)};
  return Error{Quoted(text) + " is not HOST:PORT; write it like 127.0.0.1:9470 or [::1]:9470", EINVAL};
}

Result<std::string> ParseIpAddress(std::string_view text) {
  const auto [host, rest, bracketed] = SplitAddress(Trim(text));
  const std::string address(bracketed && rest.empty() ? host : Trim(text));
  if (IsIpAddress(AF_INET, address) || IsIpAddress(AF_INET6, address)) return address;
  return Error{Quoted(text) + " is not an IP address; give one that 'ip address' lists", EINVAL};
}

Address::Address(const sockaddr* address) { std::memcpy(&storage_, address, SizeOf(address->sa_family)); }

Result<Address> Address::OfSocket(int fd) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  if (getsockname(fd, address, &size) != 0) return SystemError("cannot find a socket's address");
  return Address(address);
}

socklen_t Address::size() const { return SizeOf(family()); }

std::string Address::Host() const {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(get(), size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

uint16_t Address::Port() const {
  return ntohs(family() == AF_INET6 ? reinterpret_cast<const sockaddr_in6*>(get())->sin6_port
                                    : reinterpret_cast<const sockaddr_in*>(get())->sin_port);
}

bool Address::IsLoopback() const {
  const std::string host = Host();
  return host == "::1" || host.starts_with("127.") || host.starts_with("::ffff:127.");
}

bool Address::IsWildcard() const {
  const std::string host = Host();
  return host == "::" || host == "0.0.0.0";
}

std::optional<Address> FirstOutwardAddress(int family) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> all(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family ||
        (each->ifa_flags & IFF_RUNNING) == 0)
      continue;
    const Address address(each->ifa_addr);
    if (!address.IsLoopback() && !address.Host().starts_with("fe80:") &&
        !address.Host().starts_with("169.254."))
      return address;
  }
  return std::nullopt;
}

Result<std::vector<Address>> LookUp(const std::string& host, uint16_t port, std::string* reason) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int problem = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (problem != 0) {
    if (reason != nullptr) *reason = gai_strerror(problem);
    return FormatError(EHOSTUNREACH, "cannot resolve '{}': {}; check the name, or give an address", host,
                       gai_strerror(problem));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const Address address(each->ai_addr);
    const auto same = [&](const Address& known) {
      return std::memcmp(known.get(), address.get(), address.size()) == 0;
    };
    if (std::none_of(addresses.begin(), addresses.end(), same)) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace farheap
