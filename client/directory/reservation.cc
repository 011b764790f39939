#include "client/directory/reservation.h"

#include <algorithm>

#include "common/base/less.h"
#include "common/base/log.h"

namespace farheap::client {
namespace {

// So few slabs too many are not worth a message.
constexpr size_t kLeastSurplus = 8;

size_t UsedOn(const RemoteServer& server) { return server.granted_slabs() - server.spare_slabs(); }

size_t RoomOn(const RemoteServer& server) {
  return std::max(Reservation::UnusedOn(server),
                  server.spare_slabs() + server.asked_slabs() + server.FreeBytes() / fabric::kSlabBytes);
}

struct Share {
  RemoteServer* server;
  size_t slabs;
};

// With redundancy the servers get equal shares, as far as they have room. Without, few servers get all, so
// that the pages depend on few.
std::vector<Share> Divide(std::vector<RemoteServer*> servers, size_t extents, size_t width) {
  std::ranges::sort(servers, {}, [&](const RemoteServer* server) {
    return std::pair(width == 1 ? server->reserved_slabs() + UsedOn(*server) : 0, RoomOn(*server));
  });
  if (width == 1) std::ranges::reverse(servers);
  std::vector<Share> shares;
  for (size_t left = extents * width; RemoteServer * server : servers) {
    const size_t sharers = width == 1 ? 1 : servers.size() - shares.size();
    shares.push_back({server, std::min({RoomOn(*server), extents, (left + sharers - 1) / sharers})});
    left -= shares.back().slabs;
  }
  return shares;
}

}  // namespace

size_t Reservation::UnusedOn(const RemoteServer& server) {
  return Less(server.reserved_slabs(), UsedOn(server));
}

void Reservation::Review(size_t extents, size_t width) {
  std::vector<RemoteServer*> usable;
  size_t kept = 0;
  size_t useful = 0;
  for (const auto& server : servers_) {
    if (server->reserving() && server->lending()) return;
    if (server->lending() && server->can_reserve()) usable.push_back(server.get());
    kept += UnusedOn(*server);
    useful += std::min(UnusedOn(*server), extents);
  }
  const size_t wanted = extents * width;
  if (useful >= wanted) state_ = State::kKept;
  was_kept_ = was_kept_ || useful >= wanted;
  if (useful >= wanted && std::exchange(warned_, false))
    Log("the servers keep room for the whole device again");
  if (useful >= wanted && kept <= wanted + wanted / 8 + kLeastSurplus) return;

  // No room is given up until the room that replaces it is kept.
  const std::vector<Share> shares = Divide(std::move(usable), extents, width);
  const auto lacks = [](const Share& share) { return share.slabs > UnusedOn(*share.server); };
  const bool raises = std::ranges::any_of(shares, lacks);
  size_t planned = 0;
  for (const Share& share : shares) planned += share.slabs;
  for (const Share& share : shares) {
    if (raises ? lacks(share) : planned == wanted && share.slabs < UnusedOn(*share.server))
      share.server->Reserve(UsedOn(*share.server) + share.slabs);
  }
  if (useful >= wanted) return;
  state_ = raises ? State::kAsking : State::kShort;
  missing_extents_ = (wanted - useful + width - 1) / width;
  if (!raises && was_kept_ && !std::exchange(warned_, true))
    Log("the servers no longer keep room for the whole device, so writes may wait or fail; bring a server "
        "back, or add one");
}

}  // namespace farheap::client
