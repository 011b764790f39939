#pragma once

#include <vector>

#include "client/cluster/cluster.h"
#include "client/directory/extent.h"
#include "client/directory/placement.h"
#include "client/settings.h"

namespace farheap::client {

// Gets slabs from servers, in sets that lie on different ones.
class SlabSupply {
 public:
  struct Outlook {
    bool granting = false;         // A whole set is on its way.
    bool may_recover = false;      // If not, a server that is in trouble is still worth waiting for.
    Time review_at = Time::max();  // When this may change without a message from any server.
  };

  SlabSupply(const ServerList& servers, const StoreSettings& settings, uint64_t seed);

  // How many slabs a set has: one for each piece, unless there are too few servers for that.
  size_t Width() const;
  // A set, or nothing if none is complete.
  std::vector<Extent::Piece> TakeSet();
  // Asks for what is lacking of `sets` sets.
  Outlook Ask(size_t sets, Time now);
  // How many more sets there is room for, by what the servers last said.
  uint64_t SetsLeft() const;

 private:
  // Up to `count` of the servers with room, by how much they keep for this client.
  std::vector<size_t> MostReserved(std::span<const Placement::FreeSpace> room, size_t count) const;
  // Given that all sets before it are asked for, asks for set number `set`. False if it cannot be had.
  bool AskForSet(size_t set, size_t width, Time now);

  const ServerList& servers_;
  const Redundancy redundancy_;
  const bool can_spill_;
  Placement placement_;
};

}  // namespace farheap::client
