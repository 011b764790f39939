#pragma once

#include "client/settings.h"
#include "common/text/flags.h"

namespace farheap {

// Declares --key-file, --traffic-class and --source-address. `settings` must outlive Parse.
void AddConnectFlags(Flags& flags, StoreSettings& settings);

// Declares those, and --server and --etcd.
void AddServerFlags(Flags& flags, StoreSettings& settings);

// Declares those, and --redundancy, --encrypt, --no-encrypt, --spill-dir and --patience. A swap device has no
// default redundancy, and knows --spill-dir only in order to refuse it.
void AddStoreFlags(Flags& flags, StoreSettings& settings, bool for_swap = false);

}  // namespace farheap
