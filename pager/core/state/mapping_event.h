#pragma once

#include <sys/types.h>

#include <vector>

#include "common/base/units.h"

namespace farheap {

// Stands for a caller that is one of several held threads.
inline constexpr pid_t kSomeHeldCaller = -1;

// A remove, unmap or remap event, with what the pager knows of the call that raised it.
struct MappingEvent {
  enum class Kind : uint8_t { kRemove, kUnmap, kRemap };

  Kind kind = Kind::kRemove;
  PageRange pages;
  PageNumber to{};
  // The preload made the call. It lets the pager catch up after each remap and fork.
  bool announced = false;
  // The thread that made the call, if the pager keeps it from returning. Otherwise zero.
  pid_t held = 0;
  // That thread is in an mremap whose source begins where this event does.
  bool held_in_remap = false;
  // And that call has no MREMAP_FIXED.
  bool kernel_chose_target = false;
  // The event is the parent's, so the call may have come before the fork or after it.
  bool inherited = false;
  // For an inherited unmap: nothing has taken the range's place in the parent. So a child that has a mapping
  // there still has the old one.
  bool not_replaced = false;
  // For an inherited remap: if it came before the fork, the child has no marker at its target.
  bool brings_no_marker = false;

  PageRange target() const { return {to, to + pages.size()}; }
};

// The unmap events that have named a run of pages. Some kernels send one for a call that fails, and another
// mapping can grow over the range with no event. The same events cover the whole run, so it is either all
// gone or all there.
struct Doubt {
  uint64_t run = 0;              // Not zero. It keeps neighbouring runs apart.
  std::vector<pid_t> held;       // The callers that can be asked whether they succeeded.
  bool has_unheld = false;       // Only the preload can say what became of some of the calls.
  bool has_unannounced = false;  // Not even the preload knows of some of those.
  bool has_uncertain = false;    // Some event may have meant other pages that were at these addresses.
  bool is_mixed = false;  // Other pages may be here instead, so the run need not be all gone or all there.

  void Add(const Doubt& other) {
    // A sum of different numbers could equal a neighbour's, but a mix of their bits will not.
    run = run == 0 ? other.run : (run * 0x9e3779b97f4a7c15 ^ other.run) | uint64_t{1} << 63U;
    held.insert(held.end(), other.held.begin(), other.held.end());
    has_unheld = has_unheld || other.has_unheld;
    has_unannounced = has_unannounced || other.has_unannounced;
    has_uncertain = has_uncertain || other.has_uncertain;
    is_mixed = is_mixed || other.is_mixed;
  }
  bool operator==(const Doubt&) const = default;
};

}  // namespace farheap
