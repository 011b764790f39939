#pragma once

#include <cstddef>

#include "cli/bench/figures.h"
#include "client/settings.h"
#include "common/base/clock.h"
#include "common/base/result.h"

namespace farheap::bench {

struct TransportFigures {
  Figures single;  // One random page at a time, as a miss reads.
  Figures run;     // The longest run of neighbours at a time, as a prefetch reads.
};

// Stores `bytes` on the servers and reads them back for about `duration`, checksums included, with no paging.
Result<TransportFigures> MeasureTransport(const StoreSettings& settings, size_t bytes, Duration duration);

}  // namespace farheap::bench
