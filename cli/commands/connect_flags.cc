#include "cli/commands/connect_flags.h"

#include "client/store_flags.h"

namespace farheap {

ConnectFlags::ConnectFlags(Flags& flags) {
  AddConnectFlags(flags, settings_);
  for (const char* name : {"key-file", "traffic-class", "source-address"}) flags.UseVariable(name);
}

Result<fabric::ConnectOptions> ConnectFlags::Options() const { return ConnectOptionsFor(settings_); }

void AddClusterFlags(Flags& flags, fabric::EtcdSettings& etcd) {
  fabric::AddEtcdFlags(flags, etcd, "also the servers listed at http[s]://HOST[:PORT][,...][/PREFIX]");
  for (const char* name : {"etcd-cacert", "etcd-cert", "etcd-key", "etcd-user", "etcd-password-file"})
    flags.UseVariable(name);
}

}  // namespace farheap
