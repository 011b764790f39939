#pragma once

#include "cli/doctor/finding.h"
#include "cli/doctor/host.h"
#include "fabric/options.h"
#include "fabric/url.h"

namespace farheap::doctor {

// The kernel's features, the rights to userfaultfd and to fast fork, the memory limits, and FUSE.
Findings CheckSystem(const Host& host);

// The RDMA stack, and each port's kind, state, address, MTU and flow control. `traffic_class` is the one
// that jobs will use.
Findings CheckRdma(const Host& host, std::optional<uint8_t> traffic_class);

// `listed` is the outcome of asking etcd for its servers.
Finding CheckEtcd(const std::string& url, const Status& listed);

// Authenticates to each address of `url`, borrows a slab, moves whole pages both ways and times them. Then it
// breaks the connection, and times taking the session up again.
Findings CheckServer(const fabric::Url& url, const fabric::ConnectOptions& options);

}  // namespace farheap::doctor
