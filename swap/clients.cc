#include "swap/clients.h"

#include <sys/socket.h>

#include <algorithm>

namespace farheap::swap {

using nbd::Connection;

void Clients::Add(Fd socket, bool shakes_hands) {
  const auto free = std::ranges::find_if(clients_, [](const Client& client) { return !client.connection; });
  if (free == clients_.end() || !poller_.Add(socket.get(), static_cast<uint64_t>(socket.get()))) return;
  const auto first_tag = static_cast<uint64_t>(free - clients_.begin()) * Connection::kMostRequests;
  *free = {std::make_unique<Connection>(volume_, std::move(socket), first_tag, shakes_hands), EPOLLIN};
}

bool Clients::Serve(Time now) {
  bool worked = false;
  for (const Client& client : clients_) {
    if (client.connection && client.connection->Receive(now)) worked = true;
  }
  std::array<Arrival, 32> arrivals;
  for (const Arrival& arrival : std::span(arrivals).first(volume_.store().Poll(arrivals)))
    clients_.at(arrival.tag / Connection::kMostRequests).connection->OnArrival(arrival);
  for (Client& client : clients_) {
    if (client.connection && client.connection->Send(now)) worked = true;
    if (client.connection && client.connection->finished()) client = {};
  }
  return worked;
}

std::optional<Duration> Clients::PrepareToSleep() {
  // The store does not say when a wait for it has lasted too long.
  constexpr Duration kLookAgain = std::chrono::milliseconds(1);
  std::optional<Duration> limit = volume_.store().PrepareToSleep();
  for (auto& [connection, interest] : clients_) {
    if (!connection) continue;
    if (connection->waits_for_time()) limit = std::min(limit.value_or(kLookAgain), kLookAgain);
    if (interest && connection->broken()) {
      poller_.Remove(connection->fd());
      interest.reset();
    } else if (interest && std::exchange(*interest, connection->interest()) != connection->interest()) {
      std::ignore = poller_.Change(connection->fd(), *interest, static_cast<uint64_t>(connection->fd()));
    }
  }
  return limit;
}

// One that still reads finds the end by itself, after the last request.
void Clients::OnHangUp(int socket) {
  for (const auto& [connection, interest] : clients_) {
    if (connection && connection->fd() == socket && (connection->interest() & EPOLLIN) == 0)
      connection->Break();
  }
}

bool Clients::empty() const {
  return std::ranges::all_of(
      clients_, [](const Client& client) { return !client.connection || client.connection->ended(); });
}

bool Clients::fetching() const {
  return std::ranges::any_of(
      clients_, [](const Client& client) { return client.connection && client.connection->fetching(); });
}

}  // namespace farheap::swap
