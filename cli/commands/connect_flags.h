#pragma once

#include "client/settings.h"
#include "common/base/result.h"
#include "common/text/flags.h"
#include "fabric/options.h"

namespace farheap {

// The flags, and their variables, with which a command reaches a server by itself.
class ConnectFlags {
 public:
  explicit ConnectFlags(Flags& flags);
  ConnectFlags(const ConnectFlags&) = delete;
  ConnectFlags& operator=(const ConnectFlags&) = delete;

  // Call after Parse. Reads the key.
  Result<fabric::ConnectOptions> Options() const;

 private:
  StoreSettings settings_;
};

// --etcd for a command that shows servers. It has no variable, which would hide this host's jobs.
void AddClusterFlags(Flags& flags, fabric::EtcdSettings& etcd);

}  // namespace farheap
