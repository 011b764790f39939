#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "common/os/mapping.h"

namespace farheap::memserver {

// Memory that is lent. It goes back to its pool when the last reference is dropped.
struct Slab {
  std::span<std::byte> bytes;
  Fd file;  // Of a shared slab, until it is handed to the client.
};

// The donated memory. It must outlive its slabs.
//
// Most slabs are frames of one pinned arena. A slab that a client will map is instead a memfd of its
// own that is never used again, since a mapping cannot be taken back; while it exists, one frame of
// the arena is given up, so that the total pinned stays the same.
class SlabPool {
 public:
  enum class Use : uint8_t { kRemote, kShared };

  // Pins `capacity` bytes, rounded down to slabs. `widest_use` is kShared if any slab may be.
  static Result<std::unique_ptr<SlabPool>> Pinned(uint64_t capacity, Use widest_use);
  // Pins nothing, and lends only shared slabs.
  static std::unique_ptr<SlabPool> OnDemand(uint64_t capacity);

  // All zeros. Fails with ENOSPC if everything is lent.
  Result<std::shared_ptr<Slab>> Lend(Use use);

  // Returned slabs are wiped one at a time, so that the end of a large client stalls no other.
  bool has_unwiped() const { return !returned_.empty(); }
  void WipeOne();

  // Gives all memory back to the system, for good. Nothing may be on loan.
  void Retire();

  uint64_t capacity_bytes() const { return capacity_bytes_; }
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  struct Backing {
    std::byte* frame = nullptr;  // Null in a pool without an arena.
    Mapping shared;
  };
  struct Loan;

  SlabPool(uint64_t capacity, Mapping arena);
  static Status Share(Loan& loan);

  uint64_t capacity_bytes_;
  uint64_t used_bytes_ = 0;
  Mapping arena_;
  std::vector<std::byte*> clean_frames_;
  std::vector<Backing> returned_;
};

}  // namespace farheap::memserver
