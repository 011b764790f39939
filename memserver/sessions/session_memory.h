#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "memserver/memory/slab_pool.h"

namespace farheap::memserver {

// One granted slab.
struct Slab {
  std::shared_ptr<Block> block;
  std::span<std::byte> bytes;
};

// The slabs of one session, and the blocks that they lie in. Both outlast its connections.
//
// A region cannot shrink, so a released slab stays within this client's reach until its whole block is
// released. Until then it is granted to nobody else.
class SessionMemory {
 public:
  explicit SessionMemory(SlabPool& pool) : pool_(pool) {}
  SessionMemory(const SessionMemory&) = delete;
  SessionMemory& operator=(const SessionMemory&) = delete;
  ~SessionMemory() { pool_.CountRelease(slabs_.size()); }

  // A new control connection has the session. `domain` is null unless it is over RDMA.
  void Attach(fabric::verbs::Domain domain);
  const fabric::verbs::Domain& domain() const { return domain_; }
  // Zero unless the connection is over RDMA. Remote keys stay valid for as long as this stays the same.
  uint64_t access_id() const { return over_rdma_ ? domains_ : 0; }

  // These return null while slow work is under way. Call them again when some has finished.
  // Grant needs a spare slab, or free memory in the pool. It sets aside no more than `most` slabs.
  Result<const Slab*> Grant(uint32_t id, SlabPool::Use use, size_t most);
  // Opens a slab that is held to the present connection.
  Result<const Slab*> Open(uint32_t id);

  const Slab* Find(uint32_t id) const;
  // Notes that the present connection wants the slab. These two return false if there is no such slab.
  bool Claim(uint32_t id);
  bool Release(uint32_t id);
  void ReleaseUnclaimed();
  // Gives back the blocks of grants that were never completed.
  void DropEmptyBlocks();

  uint64_t used_bytes() const { return slabs_.size() * fabric::kSlabBytes; }
  // Set aside for this client, and not granted.
  uint64_t spare_bytes() const { return (set_aside_ - slabs_.size()) * fabric::kSlabBytes; }

 private:
  struct OwnBlock {
    size_t spare() const { return clean.size() + released.size(); }

    std::shared_ptr<Block> block;
    size_t slabs = 0;
    // Numbers of slabs within the block.
    std::vector<uint32_t> clean;
    std::vector<uint32_t> released;
  };

  struct Holding {
    Slab slab;
    uint64_t block = 0;
    uint32_t number = 0;
    uint64_t claimed_by = 0;
  };

  void Add(std::shared_ptr<Block> block);
  void Drop(uint64_t serial);
  Result<bool> MakeReady(const std::shared_ptr<Block>& block);

  SlabPool& pool_;
  fabric::verbs::Domain domain_;
  uint64_t domains_ = 0;
  bool over_rdma_ = false;
  uint64_t connections_ = 0;

  std::map<uint64_t, OwnBlock> blocks_;  // By serial, so the oldest blocks are filled first.
  std::set<uint64_t> with_spares_;
  uint64_t last_serial_ = 0;
  size_t set_aside_ = 0;
  std::unordered_map<uint32_t, Holding> slabs_;
};

}  // namespace farheap::memserver
