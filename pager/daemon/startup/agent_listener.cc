#include "pager/daemon/startup/agent_listener.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "common/net/socket.h"
#include "common/os/proc_files.h"
#include "common/os/read_file.h"

namespace farheap {
namespace {

Result<Fd> Listen(const SocketAddress& at) {
  Fd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const bool bound =
      listener && bind(listener.get(), reinterpret_cast<const sockaddr*>(&at.address), at.size) == 0;
  if (!bound || listen(listener.get(), SOMAXCONN) != 0) return SystemError("cannot open the pager's socket");
  return listener;
}

// A datagram socket cannot connect to a listening socket, but the error tells whether anything is bound
// there.
bool IsBound(const SocketAddress& at) {
  const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&at.address), at.size) == 0 ||
         errno != ECONNREFUSED;
}

// A pager that is killed together with its supervisor leaves its socket behind.
void RemoveStaleSockets() {
  constexpr std::string_view kPrefix = ".farheap-";
  for (const std::string& name : ListDirectory("/dev/shm").value_or({})) {
    if (!name.starts_with(kPrefix)) continue;
    const JobCredentials other{.name = std::strtoull(name.c_str() + kPrefix.size(), nullptr, 16)};
    if (IsBound(other.Address(SocketKind::kPath))) continue;
    // While this is held, no new pager of that job can be about to bind the path.
    const SocketAddress at = other.Address(SocketKind::kAbstract);
    const Fd held(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (bind(held.get(), reinterpret_cast<const sockaddr*>(&at.address), at.size) == 0 &&
        !IsBound(other.Address(SocketKind::kPath)))
      AgentListener::Unlink(other);
  }
}

}  // namespace

Result<AgentListener> AgentListener::Open(const JobCredentials& credentials) {
  Result<Fd> abstract = Listen(credentials.Address(SocketKind::kAbstract));
  if (!abstract) return abstract.error();
  RemoveStaleSockets();
  Unlink(credentials);
  // A process of the job may have become any user. The job's secret is what lets it in.
  const mode_t mask = umask(0);
  Result<Fd> path = Listen(credentials.Address(SocketKind::kPath));
  umask(mask);
  return AgentListener{std::move(*abstract), path ? std::move(*path) : Fd()};
}

Result<Fd> AgentListener::OpenBeside(const JobCredentials& credentials, pid_t pid) {
  const ProcDirectory process = ProcDirectory::OfLiveThread(pid);
  if (process.Namespace("net") == ProcDirectory::Self().Namespace("net")) return Fd();
  if (geteuid() != 0) return Error{"it is in another network namespace; use sudo"};
  Result<Fd> listener = Fd();
  const Status entered = RunInNetwork(process.Open("ns/net", O_RDONLY),
                                      [&] { listener = Listen(credentials.Address(SocketKind::kAbstract)); });
  if (!entered) return entered.error();
  return listener;
}

void AgentListener::Unlink(const JobCredentials& credentials) {
  unlink(credentials.Address(SocketKind::kPath).address.sun_path);
}

bool AgentListener::Owns(const JobCredentials& credentials, int socket) {
  sockaddr_un own{};
  socklen_t size = sizeof own;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size) != 0) return false;
  const auto is = [&](SocketKind listener) {
    const SocketAddress at = credentials.Address(listener);
    return std::memcmp(&own, &at.address, sizeof own) == 0;
  };
  return is(SocketKind::kAbstract) || is(SocketKind::kPath);
}

}  // namespace farheap
