#include "common/net/control.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "common/base/page.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr std::string_view kPrefix = "farheap/control/";
constexpr size_t kLongestName = 64;
constexpr size_t kLongestRequest = 1024;
constexpr size_t kLongestReply = 16 * kMiB;

class ControlAddress {
 public:
  explicit ControlAddress(std::string_view name) {
    const std::string path = std::string(1, '\0').append(kPrefix).append(name.substr(0, kLongestName));
    size_ = offsetof(sockaddr_un, sun_path) + path.copy(address_.sun_path, sizeof address_.sun_path);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_ = 0;
};

std::optional<ucred> PeerOf(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
  return peer;
}

std::string RandomName() {
  uint64_t random = 0;
  if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0) random = Clock::now().time_since_epoch().count();
  return std::to_string(random);
}

Result<std::string> ReadReply(int socket, Time deadline) {
  std::string reply;
  std::array<char, 16 * kKiB> buffer{};
  while (reply.size() <= kLongestReply) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return Error{"it does not answer", ETIMEDOUT};
    pollfd readable{.fd = socket, .events = POLLIN};
    if (poll(&readable, 1, static_cast<int>(left)) <= 0) continue;
    const ssize_t got = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got == 0 && !reply.empty()) return reply;
    if (got <= 0) return Error{"it closed the connection", ECONNRESET};
    reply.append(buffer.data(), static_cast<size_t>(got));
  }
  return Error{"its reply is too long", EMSGSIZE};
}

}  // namespace

Result<ControlListener> ControlListener::Open(std::string_view name) {
  if (name.size() > kLongestName) return SystemError("cannot open the control socket", ENAMETOOLONG);
  std::string chosen = name.empty() ? RandomName() : std::string(name);
  const ControlAddress address(chosen);
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listener || bind(listener.get(), address.get(), address.size()) != 0 ||
      listen(listener.get(), 64) != 0) {
    return SystemError("cannot open the control socket");
  }
  const auto is_owner_or_root = [owner = geteuid()](int socket) {
    const std::optional<ucred> peer = PeerOf(socket);
    return peer && (peer->uid == owner || peer->uid == 0);
  };
  Result<RequestServer> server = RequestServer::Create(
      std::move(listener),
      {.terminator = "\n", .longest_request = kLongestRequest, .admit = is_owner_or_root});
  if (!server) return server.error();
  return ControlListener(std::move(chosen), std::move(*server));
}

std::vector<std::string> ListControlSockets() {
  const Result<std::string> table = ReadFile("/proc/net/unix", 256 * kMiB);
  if (!table) return {};
  const std::string marker = std::string(" @").append(kPrefix);
  std::vector<std::string> names;
  for (const std::string_view line : Split(*table, '\n')) {
    const size_t start = line.find(marker);
    if (start != std::string_view::npos) names.emplace_back(line.substr(start + marker.size()));
  }
  // Accepted connections are listed under their listener's name.
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<ControlReply> AskControlSocket(std::string_view name, std::string_view request, Duration timeout) {
  if (request.size() > kLongestRequest || request.find('\n') != std::string_view::npos) {
    return Error{"the request is not one short line", EINVAL};
  }
  const Time deadline = Clock::now() + timeout;
  const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection) return SystemError("cannot open a socket");
  // This bounds `connect` too, which waits while the listener's queue is full.
  const int64_t microseconds =
      std::max<int64_t>(std::chrono::ceil<std::chrono::microseconds>(timeout).count(), 1);
  const timeval limit{microseconds / 1'000'000, microseconds % 1'000'000};
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  const ControlAddress address(name);
  if (connect(connection.get(), address.get(), address.size()) != 0) {
    return errno == EAGAIN ? Error{"it does not answer", ETIMEDOUT} : SystemError("cannot connect");
  }
  const std::optional<ucred> peer = PeerOf(connection.get());
  if (!peer || (geteuid() != 0 && peer->uid != geteuid())) return Error{"it belongs to another user", EACCES};

  const std::string line = Format("{}\n", request);
  if (send(connection.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) return SystemError("cannot send");
  Result<std::string> reply = ReadReply(connection.get(), deadline);
  if (!reply) return reply.error();
  return ControlReply{std::move(*reply), peer->uid, peer->pid};
}

}  // namespace farheap
