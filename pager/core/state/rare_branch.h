#pragma once

#include <array>
#include <cstdint>

namespace farheap {

// Branches that only a race reaches. The core counts them, so that the fuzzer can show that it has been
// there.
enum class RareBranch : uint8_t {
  kMarkedByPager,
  kMarkerGone,
  kPlaceProved,
  kPagesInSeveralPlaces,
  kUnmapProvedByCaller,
  kUnmapDisprovedByCaller,
  kUnmapDisprovedByPage,
  kUnmapDisprovedByPreload,
  kForkProvedByNeighbour,
  kForkProvedByFlags,
  kLeftOutPageDiscarded,
  kHeldForStarvedFault,
  kStaleAreaSkipped,
  kWokenTogether,
  kAwaitedPageKept,
  kFoundPageJoinsFrame,
};

inline constexpr std::array kRareBranchNames = {
    "the pager marks a page that the agent could not",
    "a marker has gone without an event",
    "the kernel shows where a remap has put pages",
    "pages may be in several places",
    "a held caller proves an unmap",
    "a held caller shows that an unmap failed",
    "a page shows that an unmap failed",
    "the preload reports that an unmap failed",
    "a neighbour shows that a child has a page",
    "a mapping's flags show whether a child has a page",
    "a page that a fork left out is discarded",
    "callers are held because faults starve",
    "an area has changed since it was found",
    "one call wakes threads on several pages",
    "a page stays until its thread has run",
    "a found page joins the frame of another process",
};

}  // namespace farheap
