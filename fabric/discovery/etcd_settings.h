#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/text/flags.h"

namespace farheap::fabric {

// Where etcd is, and how to be let in. Only `url` is needed.
struct EtcdSettings {
  // http[s]://HOST[:PORT][/PREFIX], or several with commas between them. Clusters that share one etcd differ
  // in PREFIX.
  std::string url;
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  std::string user;
  std::string password_file;
};

// Declares --etcd, with `help`, and the flags that go with it.
void AddEtcdFlags(Flags& flags, EtcdSettings& settings, std::string help);

namespace etcd {

// The settings, checked.
struct Access {
  // Reads the password, and does not use the network. Fails with EINVAL.
  static Result<Access> From(const EtcdSettings& settings);

  EtcdSettings settings;
  std::vector<std::string> endpoints;  // Without a path.
  std::string prefix;                  // Of the keys of servers. It ends in a slash.
  std::string password;
};

}  // namespace etcd
}  // namespace farheap::fabric
