#pragma once

#include "client/settings.h"
#include "client/store.h"

namespace farheap {

// Reaches the servers named, or starts a private one if there are none. Blocks. The store has threads, so it
// is of no use after a fork.
Result<std::unique_ptr<Store>> OpenStore(const StoreSettings& settings);

}  // namespace farheap
