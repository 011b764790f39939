#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "fabric/connection.h"
#include "memserver/memory/background.h"
#include "memserver/memory/block.h"
#include "memserver/memory/free_runs.h"

namespace farheap::memserver {

// The donated memory, which it hands out in blocks. It must outlive them.
class SlabPool {
 public:
  enum class Use : uint8_t { kRemote, kShared };

  // Lends `arena`, which is zeros. `device_regions` is the least `max_mr` of the RDMA devices in use, if any.
  SlabPool(Mapping arena, std::optional<size_t> device_regions, std::unique_ptr<Background> background);
  // Pins nothing, lends only shared slabs, and has no threads.
  explicit SlabPool(uint64_t capacity);
  SlabPool(const SlabPool&) = delete;
  SlabPool& operator=(const SlabPool&) = delete;
  ~SlabPool();

  // A block of zeros with 1 to `most` slabs, for a client that has `held` slabs. It may still be busy, and
  // comes back when its last reference is dropped. Null while all the free memory is being wiped.
  std::shared_ptr<Block> Take(Use use, size_t held, size_t most);
  // Makes the block busy until `work` has run on another thread, and keeps its failure.
  void Prepare(const std::shared_ptr<Block>& block, std::function<Status()> work);
  Background& background() { return *background_; }

  // Gives all memory back to the system, for good, as soon as no block is left.
  void Retire() { arena_.reset(); }

  uint64_t capacity_bytes() const { return capacity_bytes_; }
  // What is in no client's blocks.
  uint64_t free_bytes() const { return free_bytes_; }
  size_t blocks() const { return blocks_; }
  // What is granted. The blocks' holders keep this count.
  uint64_t used_bytes() const { return used_bytes_; }
  void CountGrant() { used_bytes_ += fabric::kSlabBytes; }
  void CountRelease(size_t slabs) { used_bytes_ -= slabs * fabric::kSlabBytes; }

 private:
  size_t SlabsOfNextBlock(size_t held) const;
  void TakeBack(std::unique_ptr<Block> block, FreeRuns::Run run);

  uint64_t capacity_bytes_;
  uint64_t free_bytes_ = capacity_bytes_;
  uint64_t used_bytes_ = 0;
  size_t blocks_ = 0;
  size_t most_blocks_ = SIZE_MAX;
  size_t largest_block_ = 1;
  bool closing_ = false;
  std::shared_ptr<Mapping> arena_;
  FreeRuns clean_;
  std::unique_ptr<Background> background_;
};

}  // namespace farheap::memserver
