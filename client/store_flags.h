#pragma once

#include "client/settings.h"
#include "common/text/flags.h"

namespace farheap {

// Declares --key-file, --traffic-class and --source-address. `settings` must outlive Parse.
void AddConnectFlags(Flags& flags, StoreSettings& settings);

// Declares those, and --server and --etcd.
void AddServerFlags(Flags& flags, StoreSettings& settings);

// Declares those, and --redundancy, --encrypt, --no-encrypt, --spill-dir and --patience.
void AddStoreFlags(Flags& flags, StoreSettings& settings, bool redundancy_has_default = true);

}  // namespace farheap
