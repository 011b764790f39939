#include "fabric/url.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/net/address.h"

namespace farheap::fabric {
namespace {

constexpr size_t kMaxHostBytes = 253;
constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;

Error Malformed(std::string_view text, const std::string& reason) {
  constexpr size_t kMaxQuoted = 200;
  const std::string quoted =
      std::string(text.substr(0, kMaxQuoted)) + (text.size() > kMaxQuoted ? "..." : "");
  return {"malformed URL '" + quoted + "': " + reason, EINVAL};
}

bool IsHostName(std::string_view host) {
  return host.size() <= kMaxHostBytes && std::all_of(host.begin(), host.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
         });
}

bool IsIpv6Address(std::string_view host) {
  const size_t zone = host.find('%');
  if (zone != std::string_view::npos && !IsHostName(host.substr(zone + 1))) return false;
  const std::string address(host.substr(0, zone));
  in6_addr parsed{};
  return address.find('\0') == std::string::npos && inet_pton(AF_INET6, address.c_str(), &parsed) == 1;
}

Result<Url> ParseSocketPath(std::string_view path) {
  if (!path.starts_with('/') || path.ends_with('/') || path.find('\0') != std::string_view::npos) {
    return Error{"it needs the absolute path of a socket; write it like shm:///run/memserver.sock"};
  }
  if (path.size() > kMaxPathBytes) {
    return Error{"a socket's path has at most " + std::to_string(kMaxPathBytes) +
                 " bytes; use a shorter one"};
  }
  return Url{.scheme = Scheme::kShm, .path = std::string(path)};
}

}  // namespace

std::string Url::ToString() const {
  if (scheme == Scheme::kShm) return "shm://" + path;
  const bool brackets = host.find(':') != std::string::npos;
  return (scheme == Scheme::kTcp ? "tcp://" : "rdma://") + (brackets ? "[" + host + "]" : host) + ":" +
         std::to_string(port);
}

Result<Url> ParseHostAndPort(std::string_view text, uint16_t default_port) {
  Url url{.port = default_port};
  std::string_view rest;
  if (text.starts_with('[')) {
    const size_t end = text.find(']');
    if (end == std::string_view::npos || !IsIpv6Address(text.substr(1, end - 1))) {
      return Error{"the brackets hold no IPv6 address; write it like [::1]:7470", EINVAL};
    }
    url.host = text.substr(1, end - 1);
    rest = text.substr(end + 1);
  } else {
    if (std::count(text.begin(), text.end(), ':') > 1) {
      return Error{"it has too many colons; put an IPv6 address in brackets, like [::1]:7470", EINVAL};
    }
    url.host = text.substr(0, text.find(':'));
    rest = text.substr(url.host.size());
    if (url.host.empty() || !IsHostName(url.host)) {
      return Error{"the host is missing or invalid; give a name, an IPv4 address or [IPv6]", EINVAL};
    }
  }
  if (rest.empty()) return url;
  const char* end = rest.data() + rest.size();
  const auto [stop, problem] = std::from_chars(rest.data() + 1, end, url.port);
  if (rest[0] != ':' || problem != std::errc() || stop != end) {
    return Error{"the port is invalid; give a number up to 65535", EINVAL};
  }
  return url;
}

Result<Url> ParseUrl(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  text = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
  const size_t mark = text.find("://");
  std::string scheme(text.substr(0, mark));
  for (char& c : scheme) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (mark == std::string_view::npos || (scheme != "shm" && scheme != "tcp" && scheme != "rdma")) {
    return Malformed(
        text, "the scheme is missing or unknown; use rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///PATH");
  }
  std::string_view rest = text.substr(mark + 3);
  if (scheme != "shm" && rest.ends_with('/')) rest.remove_suffix(1);
  Result<Url> url = scheme == "shm" ? ParseSocketPath(rest) : ParseHostAndPort(rest, kDefaultPort);
  if (!url) return Malformed(text, url.error().message);
  if (scheme == "rdma") url->scheme = Scheme::kRdma;
  return url;
}

Result<std::vector<Url>> Resolve(const Url& url) {
  if (url.scheme == Scheme::kShm) return std::vector<Url>{url};
  const Result<std::vector<Address>> addresses = LookUp(url.host, url.port);
  if (!addresses) return addresses.error();
  std::vector<Url> urls;
  for (const Address& address : *addresses) {
    urls.push_back({.scheme = url.scheme, .host = address.Host(), .port = url.port});
  }
  return urls;
}

}  // namespace farheap::fabric
