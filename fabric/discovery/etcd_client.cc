#include "fabric/discovery/etcd_client.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "common/base/page.h"
#include "common/net/socket.h"
#include "common/text/text.h"

namespace farheap::fabric::etcd {
namespace {

constexpr uint16_t kEtcdPort = 2379;
constexpr size_t kMaxUrlBytes = 512;

std::string Field(std::string_view name, const auto& value) { return Format("\"{}\":\"{}\"", name, value); }

}  // namespace

Result<EtcdUrl> EtcdUrl::Parse(std::string_view text) {
  constexpr std::string_view kScheme = "http://";
  text = Trim(text);
  const auto malformed = [&](const std::string& reason) {
    return FormatError(EINVAL, "malformed etcd URL {}: {}", Quoted(text), reason);
  };
  const std::string start = Lowercase(text.substr(0, kScheme.size()));
  if (start == "https:/")
    return malformed("TLS is not supported; put 'etcd grpc-proxy' or another proxy on loopback");
  if (start != kScheme || text.size() > kMaxUrlBytes)
    return malformed("it is not of the form http://HOST[:PORT][/PREFIX]; write it like http://10.0.0.2:2379");
  const std::string_view rest = text.substr(kScheme.size());
  const std::string_view authority = rest.substr(0, rest.find('/'));
  const Result<HostAndPort> address = ParseHostAndPort(authority, kEtcdPort);
  if (!address) return malformed(address.error().message);
  std::string_view prefix = rest.substr(authority.size());
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  return EtcdUrl{std::string(text), *address, Format("{}/servers/", prefix.empty() ? "/farheap" : prefix)};
}

Status Client::Await(int socket, int16_t event, std::optional<Time> deadline) const {
  std::array<pollfd, 2> fds{{{socket, event}, {cancel_fd_, POLLIN}}};
  while (fds[0].revents == 0) {
    const int64_t left =
        deadline ? std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now()).count() : -1;
    if (deadline && left <= 0) return Error{"it does not answer", ETIMEDOUT};
    if (poll(fds.data(), fds.size(), static_cast<int>(left)) < 0 && errno != EINTR) return SystemReason();
    if (fds[1].revents != 0) return SystemReason(ECANCELED);
  }
  return {};
}

Result<Fd> Client::Connect(Time deadline) {
  const Result<std::vector<Address>> addresses = LookUp(endpoint_.address.host, endpoint_.address.port);
  if (!addresses) return addresses.error();
  Error failure;
  auto left = static_cast<int64_t>(addresses->size());
  for (const Address& address : *addresses) {
    const Time now = Clock::now();
    Result<Fd> socket = StartTcp(address, {});
    Status status = socket ? Await(socket->get(), POLLOUT, now + (deadline - now) / left--) : socket.error();
    if (status) status = ConnectOutcome(socket->get());
    if (status) {
      if (const Result<Address> local = Address::OfSocket(socket->get())) local_host_ = local->Host();
      return socket;
    }
    failure = status.error();
  }
  return failure;
}

Result<Client::Exchange> Client::Post(std::string_view method, const std::string& body) {
  const Time deadline = Clock::now() + timeout_;
  Result<Fd> socket = Connect(deadline);
  if (!socket) return socket.error();
  const std::string request = Format(
      "POST /v3/{} HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\nContent-Length: "
      "{}\r\n\r\n{{{}}}",
      method, endpoint_.address.ToString(), body.size() + 2, body);
  for (std::string_view rest = request; !rest.empty();) {
    if (const Status ready = Await(socket->get(), POLLOUT, deadline); !ready) return ready.error();
    const ssize_t sent = send(socket->get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return SystemReason();
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return Exchange{std::move(*socket)};
}

Result<std::string> Client::ReadLine(Exchange& exchange, std::optional<Time> deadline) {
  HttpResponse& response = exchange.response;
  while (true) {
    if (response.status_code() != 0 && response.status_code() != 200)
      return FormatError(EPROTO, "it answers with HTTP status {}", response.status_code());
    if (std::optional<std::string> line = response.NextLine()) return *line;
    if (response.ended()) return Error{"it ended its answer early", ECONNRESET};
    if (const Status ready = Await(exchange.socket.get(), POLLIN, deadline); !ready) return ready.error();
    std::array<char, 16 * kKiB> buffer;
    const ssize_t count = recv(exchange.socket.get(), buffer.data(), buffer.size(), 0);
    if (count < 0 && errno == EAGAIN) continue;
    if (count <= 0) return SystemReason(count == 0 ? ECONNRESET : errno);
    if (const Status fed = response.Feed({buffer.data(), static_cast<size_t>(count)}); !fed)
      return fed.error();
  }
}

Result<Reply> Client::Call(std::string_view method, const std::string& body) {
  const Time deadline = Clock::now() + timeout_;
  Result<Exchange> exchange = Post(method, body);
  if (!exchange) return exchange.error();
  const Result<std::string> line = ReadLine(*exchange, deadline);
  if (!line) return line.error();
  return ParseReply(*line);
}

std::string Client::RangeFields() const {
  std::string end = endpoint_.prefix;
  ++end.back();
  return Format("{},{}", Field("key", ToBase64(endpoint_.prefix)), Field("range_end", ToBase64(end)));
}

Result<Reply> Client::List() { return Call("kv/range", RangeFields()); }

Status Client::Watch(uint64_t revision) {
  Result<Exchange> exchange = Post(
      "watch", Format("\"create_request\":{{{},{}}}", RangeFields(), Field("start_revision", revision + 1)));
  if (!exchange) return exchange.error();
  // The first line confirms the watch. The second is a change, or news that the history is compacted.
  Result<std::string> line = ReadLine(*exchange, Clock::now() + timeout_);
  if (line) line = ReadLine(*exchange, std::nullopt);
  return line ? Status() : line.error();
}

Result<uint64_t> Client::GrantLease(std::chrono::seconds time_to_live) {
  const Result<Reply> reply = Call("lease/grant", Field("TTL", time_to_live.count()));
  if (!reply) return reply.error();
  if (reply->lease == 0) return Error{"it grants no lease", EPROTO};
  return reply->lease;
}

Result<bool> Client::RenewLease(uint64_t lease) {
  const Result<Reply> reply = Call("lease/keepalive", Field("ID", lease));
  if (!reply) return reply.error();
  return reply->time_to_live > 0;
}

Status Client::RevokeLease(uint64_t lease) {
  const Result<Reply> reply = Call("lease/revoke", Field("ID", lease));
  return reply ? Status() : reply.error();
}

Status Client::Put(const std::string& name, const std::string& value, uint64_t lease) {
  const Result<Reply> reply =
      Call("kv/put", Format("{},{},{}", Field("key", ToBase64(endpoint_.prefix + name)),
                            Field("value", ToBase64(value)), Field("lease", lease)));
  return reply ? Status() : reply.error();
}

}  // namespace farheap::fabric::etcd
