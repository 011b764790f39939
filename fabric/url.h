#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace farheap::fabric {

enum class Scheme : uint8_t { kShm, kTcp, kRdma };

inline constexpr uint16_t kDefaultPort = 7470;

// Where a memserver listens.
struct Url {
  Scheme scheme = Scheme::kTcp;
  std::string host;  // A name or an address, without brackets.
  uint16_t port = kDefaultPort;
  std::string path;  // Only for kShm. A leading '@' names an abstract socket.

  std::string ToString() const;
  bool operator==(const Url&) const = default;
};

// Accepts rdma://HOST[:PORT], tcp://HOST[:PORT] and shm:///PATH.
Result<Url> ParseUrl(std::string_view text);

// One URL for each distinct address of the host, or an shm URL as it is. Blocks on DNS. Two
// addresses may lead to one server: tell servers apart by their incarnation.
Result<std::vector<Url>> Resolve(const Url& url);

}  // namespace farheap::fabric
