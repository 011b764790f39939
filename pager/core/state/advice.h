#pragma once

#include "common/base/range_map.h"
#include "common/base/units.h"

namespace farheap {

// What the preload has said about a range, and the kernel does not tell.
struct Advice {
  uint32_t pins = 0;
  bool stack = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;
  bool guard = false;
  // The preload has made the mapping, and keeps KSM and huge pages off it. Any other mapping was found.
  bool reported = false;

  bool keep_local() const { return pins > 0 || stack; }
  bool operator==(const Advice&) const = default;
};

struct AdviceMap : RangeMap<PageNumber, Advice> {
  AdviceMap ForChild() const { return *this; }
};

}  // namespace farheap
