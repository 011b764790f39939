#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/base/result.h"
#include "common/base/workers.h"
#include "fabric/discovery/etcd_settings.h"
#include "fabric/options.h"

namespace farheap {

// A page is stored as `data + spare` pieces on as many servers, and any `data` of them give it back.
// With one data piece, every piece is a whole copy.
struct Redundancy {
  static constexpr size_t kMaxPieces = 16;

  // Accepts "none", "copies=N" and "K+M".
  static Result<Redundancy> Parse(std::string_view text);

  size_t pieces() const { return data + spare; }
  std::string ToString() const;
  bool operator==(const Redundancy&) const = default;

  size_t data = 1;
  size_t spare = 0;
};

// How fast the pieces of pages are checked in the background. A step reads 64 pages.
struct ScrubPace {
  Duration first_after = std::chrono::seconds(10);
  Duration between_steps = std::chrono::milliseconds(50);  // Zero means never.
  Duration between_passes = std::chrono::minutes(1);
};

struct StoreSettings {
  static constexpr size_t kLeastBufferBytes = 6 * kMiB;

  bool uses_private_server() const { return servers.empty() && etcd.url.empty(); }
  // Unless the flags say otherwise, whether a page can reach a network or a disk.
  bool Encrypts() const;

  std::vector<std::string> servers;  // URLs.
  fabric::EtcdSettings etcd;
  Redundancy redundancy;
  std::string key_file;
  bool encrypt = false;  // Even where pages stay in this host's RAM.
  bool no_encrypt = false;
  std::string spill_dir;
  // Once the store holds half of the servers' room, further pages go to the spill file.
  bool spills_at_half = false;
  // The servers keep room for this many pages from the start, or the store does not open.
  uint64_t reserved_pages = 0;
  // Without this, Replace and PutOnce must not be used, and an encrypted page costs 16 bytes less.
  bool compares_pages = true;
  // How long a broken connection is retried before its server counts as lost. If this is empty, it is
  // retried for as long as the server may keep the pages.
  std::optional<Duration> patience;
  // How often the servers' host names are resolved again.
  Duration resolve_interval = std::chrono::seconds(5);
  std::optional<uint8_t> traffic_class;
  std::string source_address;
  // What servers call this client in their status and when it blocks a drain.
  std::string client_name;
  // The program that serves as the private server. Empty means the one installed beside this one.
  std::string memserver_path;
  // Whose pages they are, if not this process's.
  pid_t owner_pid = 0;
  std::string owner_program;
  ScrubPace scrub;
  // For the pages that are being read and written. RDMA pins them.
  size_t buffer_bytes = kLeastBufferBytes;
  Workers* workers = &Workers::OfCallingThread();
};

// How these settings reach a server. Reads the key file.
Result<fabric::ConnectOptions> ConnectOptionsFor(const StoreSettings& settings);

}  // namespace farheap
