#pragma once

#include "fabric/options.h"
#include "fabric/url.h"
#include "tools/doctor/finding.h"

namespace farheap::doctor {

// Authenticates to each address of `url`, borrows a slab, moves whole pages both ways and times them.
Findings CheckServer(const fabric::Url& url, const fabric::ConnectOptions& options);

}  // namespace farheap::doctor
