#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "fabric/discovery/etcd_settings.h"
#include "fabric/url.h"

namespace farheap {

Result<pid_t> ParsePid(std::string_view text);

// What `status` and `top` look at: one process's job, some servers, or with neither this whole host.
struct Target {
  // From no word, a PID or some URLs.
  static Result<Target> Parse(std::span<const std::string> words, const fabric::EtcdSettings& etcd);

  bool is_cluster() const { return servers.size() > 1 || !etcd.url.empty(); }
  bool has_servers() const { return is_cluster() || !servers.empty(); }

  std::optional<pid_t> pid;
  std::vector<fabric::Url> servers;
  fabric::EtcdSettings etcd;
};

}  // namespace farheap
