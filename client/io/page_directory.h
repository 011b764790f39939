#pragma once

#include <optional>

#include "client/directory/extent_allocator.h"
#include "client/directory/slot_table.h"
#include "client/local/local_backlog.h"

namespace farheap::client {

// Where every page is: the state that the reader, the writer and the migrator share.
struct PageDirectory {
  PageDirectory(const StoreSettings& settings, const StoreEnvironment& environment, size_t piece_bytes,
                const ServerList& servers, std::unique_ptr<SpillFile> spill)
      : clock(environment.clock),
        redundancy(settings.redundancy),
        slots(settings.compares_pages || !settings.Encrypts(), settings.Encrypts()),
        extents(servers, settings, piece_bytes, environment.placement_seed),
        backlog(slots, std::move(spill), clock) {}

  void Retain(Slot slot) { ++slots[slot].references; }
  void Release(Slot slot) {
    if (slots.Drop(slot)) Relocate(slot, Location::Nowhere());
  }

  // Frees the slot's old place. A staged page's cell is the writer's to free.
  void Relocate(Slot slot, Location to) {
    const Location from = std::exchange(slots[slot].location, to);
    if (from.kind() == Location::Kind::kRemote) {
      extents.Free(from);
    } else if (from.kind() != Location::Kind::kStaged && from != Location::Nowhere()) {
      backlog.Free(from);
    }
  }

  void RecordLoss(std::string message) {
    if (!loss) loss = Error{std::move(message), EIO};
  }

  const StoreClock clock;
  const Redundancy redundancy;
  SlotTable slots;
  ExtentAllocator extents;
  LocalBacklog backlog;
  std::optional<Error> loss;
  uint64_t pages_repaired = 0;
  uint64_t checksum_failures = 0;
  // Set to make the migrator look at the extents again.
  bool needs_survey = false;
};

}  // namespace farheap::client
