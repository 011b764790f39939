#pragma once

#include <cstdint>
#include <optional>

#include "cli/doctor/finding.h"
#include "cli/doctor/host.h"

namespace farheap::doctor {

// The RDMA stack, and each port's kind, state, address, MTU and flow control. `traffic_class` is the one
// that jobs will use.
Findings CheckRdma(const Host& host, std::optional<uint8_t> traffic_class);

}  // namespace farheap::doctor
