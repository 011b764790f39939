#pragma once

#include "common/metrics_endpoint.h"
#include "memserver/ledger.h"

namespace farheap::memserver {

void WriteMetrics(const Ledger& ledger, MetricsText& out);

}  // namespace farheap::memserver
