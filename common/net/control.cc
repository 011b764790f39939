#include "common/net/control.h"

#include <sys/random.h>

#include <algorithm>
#include <array>

#include "common/base/page.h"
#include "common/net/socket.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr std::string_view kPrefix = "@farheap/control/";
constexpr size_t kLongestName = 64;
constexpr size_t kLongestRequest = 1024;
constexpr size_t kLongestReply = 16 * kMiB;

std::string SocketPath(std::string_view name) {
  return Format("{}{}", kPrefix, name.substr(0, kLongestName));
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
    if (const Status ready = WaitFor(socket, EPOLLIN, deadline); !ready) return ready.error();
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
  Result<Fd> listener = ListenUnix(SocketPath(chosen), 64);
  if (!listener) return SystemError("cannot open the control socket", listener.error().code);
  const auto is_owner_or_root = [owner = geteuid()](int socket) {
    const std::optional<ucred> peer = PeerOf(socket);
    return peer && (peer->uid == owner || peer->uid == 0);
  };
  Result<RequestServer> server = RequestServer::Create(
      std::move(*listener),
      {.terminator = "\n", .longest_request = kLongestRequest, .admit = is_owner_or_root});
  if (!server) return server.error();
  return ControlListener(std::move(chosen), std::move(*server));
}

std::vector<std::string> ListControlSockets() {
  const Result<std::string> table = ReadFile("/proc/thread-self/net/unix", 256 * kMiB);
  if (!table) return {};
  const std::string marker = Format(" {}", kPrefix);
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
  const Result<Fd> connection = ConnectUnix(SocketPath(name), deadline);
  if (!connection && connection.error().code == EAGAIN) return Error{"it does not answer", ETIMEDOUT};
  if (!connection) return SystemError("cannot connect", connection.error().code);
  const std::optional<ucred> peer = PeerOf(connection->get());
  if (!peer || (geteuid() != 0 && peer->uid != geteuid())) return Error{"it belongs to another user", EACCES};

  const std::string line = Format("{}\n", request);
  if (send(connection->get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) return SystemError("cannot send");
  Result<std::string> reply = ReadReply(connection->get(), deadline);
  if (!reply) return reply.error();
  return ControlReply{std::move(*reply), peer->uid, peer->pid};
}

}  // namespace farheap
