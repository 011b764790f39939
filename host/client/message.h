#pragma once

// What jobs and the host service send each other. docs/internals/host-protocol.md describes it.

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "common/base/result.h"

namespace farheap {

inline constexpr char kDefaultHostSocket[] = "/run/farheap/host";
inline constexpr char kDefaultHostGroup[] = "farheap";
inline constexpr size_t kLongestPoolName = 63;
inline constexpr uint64_t kMostWeight = 1'000'000;

inline constexpr size_t kPoolsInAnAnswer = 64;  // So many messages fit in a socket's buffer.

// What a job says of its memory.
struct PoolReport {
  uint64_t budget_bytes = 0;  // The share that it has been granted, or has kept from an earlier service.
  uint64_t local_bytes = 0;
  uint64_t wanted_bytes = 0;   // It has no use for more.
  uint64_t evicted_bytes = 0;  // In a second, of late.
  uint64_t stalled_ppm = 0;    // The share of the time that it was stalled, in millionths.
  uint64_t gain = 0;           // How many millionths one more GiB would take off that.
  uint64_t room_bytes = 0;     // Under --local auto, the most that its memory limit leaves it.
};

// Jobs and services of different releases work together. So its size stays, and zero is the default of a new
// field.
struct HostMessage {
  enum Kind : uint32_t {
    kRefused,
    kLendDevice,   // The reply has /dev/userfaultfd.
    kEnableForks,  // With a new userfaultfd.
    kJoinPool,
    kJoinCgroup,
    kReport,
    kGrant,
    kListPools,  // One kPool comes back for each, and then kDone.
    kPool,
    kDone,
    kReadHits,  // The reply has a socket for HitRequests.
    kLeavePool,
    kMeasureFile,  // With a pidfd. The reply has `file_bytes`.
  };
  template <size_t kSize>
  struct Text {
    Text() = default;
    Text(std::string_view text) { text.copy(bytes.data(), kSize - 1); }
    std::string_view view() const { return {bytes.data(), strnlen(bytes.data(), kSize)}; }
    std::array<char, kSize> bytes{};
  };

  Kind kind = kRefused;
  uint32_t grant = 0;  // The number of this grant, or of the last that the job has heard.
  Text<kLongestPoolName + 1> pool;
  uint64_t features = 0;  // For UFFDIO_API.
  uint64_t min_bytes = 0;
  uint64_t weight = 0;
  uint64_t pool_bytes = 0;
  uint64_t jobs = 0;
  PoolReport report;  // A grant has only its budget. In a kPool, the figures are sums over the jobs.
  Text<256> reason;
  uint64_t new_terms = 0;  // 1 if a job that has a budget joins by `farheap resize`, and may be refused.
  uint64_t mapping_begin = 0;
  uint64_t mapping_end = 0;
  uint64_t file_bytes = 0;
  std::array<uint64_t, 7> unused{};
};
static_assert(sizeof(HostMessage) == 512);

Status CheckPoolName(std::string_view name);

}  // namespace farheap
