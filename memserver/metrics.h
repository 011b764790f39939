#pragma once

#include "common/net/metrics_endpoint.h"
#include "memserver/sessions/session_table.h"

namespace farheap::memserver {

void WriteMetrics(const SessionTable& sessions, MetricsText& out);

}  // namespace farheap::memserver
