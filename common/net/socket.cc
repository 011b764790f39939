#include "common/net/socket.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/un.h>

#include <thread>

#include "common/os/poller.h"
#include "common/os/worker.h"
#include "common/text/text.h"

namespace farheap {
namespace {

Fd StreamSocket(int family, int type = SOCK_STREAM) {
  return Fd(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

// Calls bind or connect with a unix address.
int AtPath(int (*call)(int, const sockaddr*, socklen_t), int socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = path.copy(address.sun_path, sizeof address.sun_path);
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  return call(socket, reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + size);
}

}  // namespace

Error SystemReason(int code) {
  Error error = SystemError("", code);
  error.message.erase(0, error.message.find_first_not_of(": "));
  return error;
}

Result<Fd> ConnectUnix(const std::string& path, Time deadline, int type) {
  Fd fd = StreamSocket(AF_UNIX, type);
  if (!fd) return SystemReason();
  while (AtPath(connect, fd.get(), path) != 0) {
    const Time now = Clock::now();
    if ((errno != EAGAIN && errno != EINTR) || now >= deadline) return SystemReason();
    // A full backlog gives no event. A blocking call queues for the next free place.
    const auto wait = std::chrono::ceil<std::chrono::microseconds>(deadline - now).count();
    const timeval limit{wait / 1'000'000, wait % 1'000'000};
    setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    fcntl(fd.get(), F_SETFL, 0);
  }
  const timeval unlimited{};
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &unlimited, sizeof unlimited);
  fcntl(fd.get(), F_SETFL, O_NONBLOCK);
  return fd;
}

Result<Fd> ListenUnix(const std::string& path, int backlog, int type) {
  Fd fd = StreamSocket(AF_UNIX, type);
  if (!fd || AtPath(bind, fd.get(), path) != 0 || listen(fd.get(), backlog) != 0) return SystemReason();
  return fd;
}

Status RunInNetwork(const Fd& network, const std::function<void()>& work) {
  int error = 0;
  Result<std::thread> thread = StartThread([&] {
    error = setns(network.get(), CLONE_NEWNET) == 0 ? 0 : errno;
    if (error == 0) work();
  });
  if (!thread) return thread.error();
  thread->join();
  return error == 0 ? Status() : SystemError("cannot enter its network namespace", error, "use sudo");
}

std::optional<ucred> PeerOf(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? std::optional(peer) : std::nullopt;
}

Result<std::optional<Address>> SourceAddress(const std::string& text) {
  if (text.empty()) return std::optional<Address>();
  const Result<std::vector<Address>> addresses = LookUp(text, 0);
  if (!addresses) return FormatError(EADDRNOTAVAIL, "the source address '{}' is invalid", text);
  return std::optional(addresses->front());
}

Result<Fd> ConnectTcp(const Address& address, const TcpOptions& options, Time deadline) {
  const Result<std::optional<Address>> source = SourceAddress(options.source_address);
  if (!source) return source.error();
  Fd fd = StreamSocket(address.family());
  if (!fd) return SystemReason();
  TuneTcp(fd.get());
  if (options.traffic_class) SetTrafficClass(fd.get(), *options.traffic_class);
  if (*source && bind(fd.get(), (*source)->get(), (*source)->size()) != 0) {
    return FormatError(EADDRNOTAVAIL, "the source address {} cannot be used ({})", options.source_address,
                       SystemReason().message);
  }
  if (connect(fd.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) return SystemReason();
  if (const Status ready = WaitFor(fd.get(), EPOLLOUT, deadline); !ready) return ready.error();
  int code = 0;
  socklen_t size = sizeof code;
  getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &code, &size);
  if (code != 0) return SystemReason(code);
  return fd;
}

Result<Fd> ListenTcp(const Address& address, int backlog) {
  Fd fd = StreamSocket(address.family());
  if (!fd) return SystemReason();
  SetOption(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(fd.get(), address.get(), address.size()) != 0 || listen(fd.get(), backlog) != 0)
    return SystemReason();
  return fd;
}

void TuneTcp(int socket) {
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 5);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  // This ends the probing, and the resending of data, which would otherwise last a quarter of an hour.
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 20'000);
}

void SetTrafficClass(int socket, uint8_t traffic_class) {
  // An IPv6 socket may carry IPv4, so it needs both; an IPv4 socket ignores the second.
  SetOption(socket, IPPROTO_IP, IP_TOS, traffic_class);
  SetOption(socket, IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
}

}  // namespace farheap
