#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/text/flags.h"
#include "fabric/connection.h"
#include "fabric/discovery/etcd_settings.h"
#include "fabric/url.h"

namespace farheap::memserver {

struct Settings {
  std::vector<fabric::Url> listen;
  uint64_t capacity_bytes = 0;
  uint64_t quota_bytes = 0;  // Zero means no limit.
  Duration grace = fabric::kDefaultGrace;
  std::string key_file;
  bool insecure = false;
  std::string metrics;
  fabric::EtcdSettings etcd;
  std::optional<fabric::Url> advertise;
};

// The command line, which parses into `settings`.
Flags DeclareFlags(Settings& settings);

}  // namespace farheap::memserver
