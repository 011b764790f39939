#pragma once

#include "client/cluster/cluster.h"

namespace farheap::client {

// Has the servers keep room for the extents that the store has not made yet. When a server is lost or drains,
// the others are asked for its part.
class Reservation {
 public:
  enum class State : uint8_t { kAsking, kKept, kShort };

  explicit Reservation(const ServerList& servers) : servers_(servers) {}

  // Call after any answer of a server, and any change in their health. Each extent takes a slab on `width`
  // servers.
  void Review(size_t extents, size_t width);
  State state() const { return state_; }
  // While it is short: how many of the extents there is no room for.
  size_t missing_extents() const { return missing_extents_; }

  // The slabs that are kept on a server and are in no extent yet.
  static size_t UnusedOn(const RemoteServer& server);

 private:
  const ServerList& servers_;
  State state_ = State::kAsking;
  size_t missing_extents_ = 0;
  bool was_kept_ = false;
  bool warned_ = false;
};

}  // namespace farheap::client
