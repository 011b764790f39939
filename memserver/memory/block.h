#pragma once

#include <memory>
#include <optional>
#include <span>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "common/os/mapping.h"
#include "fabric/rdma/verbs.h"

namespace farheap::memserver {

// Neighbouring slabs that are set aside for one client. Over RDMA they are one region.
//
// Most blocks are frames of the pinned arena. A slab that a client will map is instead a memfd of its own
// that is never used again, since a mapping cannot be taken back. While it exists its frame is given up, so
// that the total pinned stays the same.
struct Block {
  // Share, Expose and Clean are slow, so they are not for the event loop.

  // Puts a memfd in the place of its one frame.
  Status Share();
  // Opens the block to the queue pairs of `wanted`, and to no others.
  Status Expose(const fabric::verbs::Domain& wanted);
  // Puts the block out of every client's reach, and then makes its frames zeros again. False if a device may
  // still reach them.
  bool Clean();

  std::shared_ptr<Mapping> arena;  // Null in a pool without one.
  std::span<std::byte> frames;
  std::span<std::byte> bytes;  // What the client uses: the frames, or the memfd.
  Mapping shared;
  Fd file;  // The memfd, until it is handed to the client.
  fabric::verbs::Domain domain;
  fabric::verbs::Region region;
  bool in_reach_of_removed_device = false;

  // While this is set, another thread may be changing the members from `bytes` on.
  bool busy = false;
  std::optional<Error> failure;  // Of that work.
};

}  // namespace farheap::memserver
