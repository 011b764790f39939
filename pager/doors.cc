#include "pager/doors.h"

#include <sys/stat.h>

#include <cstring>

namespace farheap {
namespace {

Result<Fd> Listen(const SocketAddress& at) {
  Fd door(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // A process of the job may have become any user. The ticket's secret is what lets it in.
  const mode_t mask = umask(0);
  const bool bound = door && bind(door.get(), reinterpret_cast<const sockaddr*>(&at.address), at.size) == 0;
  umask(mask);
  if (!bound || listen(door.get(), SOMAXCONN) != 0) return SystemError("cannot open the pager's socket");
  return door;
}

}  // namespace

Result<Doors> Doors::Open(const Ticket& ticket) {
  Result<Fd> abstract = Listen(ticket.Address(Door::kAbstract));
  if (!abstract) return abstract.error();
  Unlink(ticket);
  Result<Fd> path = Listen(ticket.Address(Door::kPath));
  return Doors{std::move(*abstract), path ? std::move(*path) : Fd()};
}

void Doors::Unlink(const Ticket& ticket) { unlink(ticket.Address(Door::kPath).address.sun_path); }

bool Doors::Owns(const Ticket& ticket, int socket) {
  sockaddr_un own{};
  socklen_t size = sizeof own;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size) != 0) return false;
  const auto is = [&](Door door) {
    const SocketAddress at = ticket.Address(door);
    return std::memcmp(&own, &at.address, sizeof own) == 0;
  };
  return is(Door::kAbstract) || is(Door::kPath);
}

}  // namespace farheap
