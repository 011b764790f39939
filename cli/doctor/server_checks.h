#pragma once

#include "cli/doctor/finding.h"
#include "fabric/options.h"
#include "fabric/url.h"

namespace farheap::doctor {

// Authenticates to each address of `url`, borrows a slab, moves whole pages both ways and times them.
Findings CheckServer(const fabric::Url& url, const fabric::ConnectOptions& options);

}  // namespace farheap::doctor
