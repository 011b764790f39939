#include "common/net/address.h"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

namespace farheap {
namespace {

socklen_t SizeOf(int family) { return family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in); }

}  // namespace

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

Result<std::vector<Address>> LookUp(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int problem = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (problem != 0) {
    return Error{
        "cannot resolve '" + host + "': " + gai_strerror(problem) + "; check the name, or give an address",
        EHOSTUNREACH};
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
