#pragma once

#include <cstddef>
#include <string_view>

#include "common/base/result.h"
#include "tools/simulate/trace.h"

namespace farheap::simulate {

// A trace that fills `pages` pages, a power of two, warms up, and goes on for as long again. The name is a
// pattern of tools/bench, or one of:
//   zipf-scan     Zipf, with every fifth access part of a scan of all the pages
//   shifting      nine accesses in ten go to an eighth of the pages; that hot set is replaced eight times,
//                 each time after about 115 accesses to each of its pages
//   shifting-fast the same, after about 29
//   shifting-zipf Zipf, with the ranks dealt afresh eight times
//   loop          the pages in order, twenty times
//   small-loop    the first fifth of the pages in order, twenty times
//   backward      a scan from the top down
//   interleaved   six streams with different strides, taking turns at random
//   merge         sixteen scans, each of its own part of the pages, taking turns
//   records       random records of four neighbouring pages, each read in random order
Result<Trace> Synthesize(std::string_view name, size_t pages);

}  // namespace farheap::simulate
