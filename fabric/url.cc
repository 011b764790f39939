#include "fabric/url.h"

#include <sys/un.h>

#include <algorithm>

#include "common/net/address.h"
#include "common/text/text.h"

namespace farheap::fabric {
namespace {

constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;

Error Malformed(std::string_view text, const std::string& reason) {
  return FormatError(EINVAL, "malformed URL {}: {}", Quoted(text), reason);
}

Result<Url> ParseNetworkAddress(Scheme scheme, std::string_view text) {
  const Result<HostAndPort> address = ParseHostAndPort(text, kDefaultPort);
  if (!address) return address.error();
  return Url{scheme, address->host, address->port};
}

Result<Url> ParseSocketPath(std::string_view path) {
  if (!path.starts_with('/') || path.ends_with('/') || path.find('\0') != std::string_view::npos) {
    return Error{"it needs the absolute path of a socket; write it like shm:///run/memserver.sock"};
  }
  if (path.size() > kMaxPathBytes)
    return Error{Format("a socket's path has at most {} bytes; use a shorter one", kMaxPathBytes)};
  return Url{.scheme = Scheme::kShm, .path = std::string(path)};
}

}  // namespace

std::string Url::ToString() const {
  if (scheme == Scheme::kShm) return "shm://" + path;
  return (scheme == Scheme::kTcp ? "tcp://" : "rdma://") + HostAndPort{host, port}.ToString();
}

Result<Url> ParseUrl(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  text = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
  const size_t mark = text.find("://");
  const std::string scheme = Lowercase(text.substr(0, mark));
  if (mark == std::string_view::npos || (scheme != "shm" && scheme != "tcp" && scheme != "rdma")) {
    return Malformed(
        text, "the scheme is missing or unknown; use rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///PATH");
  }
  std::string_view rest = text.substr(mark + 3);
  if (scheme != "shm" && rest.ends_with('/')) rest.remove_suffix(1);
  Result<Url> url = scheme == "shm"
                        ? ParseSocketPath(rest)
                        : ParseNetworkAddress(scheme == "rdma" ? Scheme::kRdma : Scheme::kTcp, rest);
  if (!url) return Malformed(text, url.error().message);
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
