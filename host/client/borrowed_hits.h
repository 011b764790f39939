#pragma once

// How the host service reads hits for an ordinary user's pager. docs/internals/host-protocol.md describes it.

#include <array>
#include <string>

#include "pager/hits/hit_reader.h"

namespace farheap {

// With a pidfd of the process.
struct HitRequest {
  uint64_t first_page = 0;
  uint32_t pages = 0;
  uint32_t split_huge_pages = 0;
};

// The service also sends one, with no uses, before the first request.
struct HitReply {
  uint64_t cpu_ns = 0;
  HitSource source = HitSource::kMisses;  // That means that no answers will come.
  std::array<uint8_t, 7> unused{};
  std::array<PageUse, HitReader::kMostPages> uses{};
};

// A reader for this user's own processes, from the service at `path`. It is for one thread at a time.
Result<std::unique_ptr<HitReader>> BorrowHitReader(const std::string& path);

}  // namespace farheap
