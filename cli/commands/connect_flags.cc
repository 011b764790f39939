#include "cli/commands/connect_flags.h"

#include "client/store_flags.h"

namespace farheap {

ConnectFlags::ConnectFlags(Flags& flags) {
  AddConnectFlags(flags, settings_);
  for (const char* name : {"key-file", "traffic-class", "source-address"}) flags.UseVariable(name);
}

Result<fabric::ConnectOptions> ConnectFlags::Options() const { return ConnectOptionsFor(settings_); }

}  // namespace farheap
