#pragma once

// What the pager puts into a process that has no preload. docs/internals/attaching.md explains the steps.

#include <atomic>

#include "common/base/range.h"
#include "pager/protocol/channel.h"
#include "pager/protocol/credentials.h"

namespace farheap {

// The argument of the injected agent's thread.
struct InjectedStart {
  enum Outcome : int32_t { kStarting = -1, kJoined = 0 };  // Or else an errno value.

  JobCredentials credentials;
  uint64_t region;  // Of this agent's InjectedRegion.
  // Of the InjectedRegion whose signal pages the address space has. In a child, that is an ancestor's.
  uint64_t first_region;
  uint64_t exit_code;  // Of instructions outside the region, which unmap a range and end the thread.
  bool filter_allows_ring;
  int32_t outcome;
  bool mappings_placed;
  bool outcome_seen;  // Set by the pager. An agent that has failed waits for this before it unmaps itself.
};

struct InjectedRegion {
  using Page = std::byte[kPageSize];

  // A fork keeps only this part.
  struct Anchor {
    alignas(kPageSize) uint64_t signals[kSignalPages][kPageSize / sizeof(uint64_t)];
    Page gate;
    Page marker;
    Page ring;  // Has the record of a HoldingRing.
  };

  Anchor anchor;
  Page image[32];
  Page below_stack;
  Page stack[16];
  alignas(kPageSize) InjectedStart start;
  // The agent's memory needs 2 MiB of this that are aligned.
  alignas(kPageSize) std::byte rest[4 * kMiB];
};

}  // namespace farheap
