#include "memserver/memory/slab_pool.h"

#include <algorithm>
#include <bit>

#include "common/base/log.h"

namespace farheap::memserver {
namespace {

using fabric::kSlabBytes;

// An adapter caches only so many keys, whatever its limit on regions.
constexpr size_t kRegionsOfAFullDonor = 4096;
// Even where regions are plenty, a block may grow to so many slabs, or to this share of a small donor.
constexpr size_t kUsualBlock = 16;
constexpr size_t kSmallDonorDivisor = 16;

size_t DivideUp(size_t total, size_t parts) { return (total + parts - 1) / parts; }

}  // namespace

SlabPool::SlabPool(Mapping arena, std::optional<size_t> device_regions,
                   std::unique_ptr<Background> background)
    : capacity_bytes_(arena.size()),
      arena_(std::make_shared<Mapping>(std::move(arena))),
      background_(std::move(background)) {
  const size_t slabs = capacity_bytes_ / kSlabBytes;
  clean_.Give({0, slabs});
  if (!device_regions) return;
  // Each connection needs a region too, and so do other programs.
  most_blocks_ = std::max<size_t>(*device_regions * 3 / 4, 1);
  const size_t needed = DivideUp(slabs, std::clamp<size_t>(*device_regions / 2, 1, kRegionsOfAFullDonor));
  largest_block_ = std::max(std::bit_ceil(needed), std::min(kUsualBlock, slabs / kSmallDonorDivisor));
}

SlabPool::SlabPool(uint64_t capacity)
    : capacity_bytes_(capacity - capacity % kSlabBytes), background_(std::make_unique<Background>()) {
  clean_.Give({0, capacity_bytes_ / kSlabBytes});
}

SlabPool::~SlabPool() {
  closing_ = true;
  background_.reset();
}

// A client's blocks double in size, so a small client keeps little from the others. But they start large
// enough that the regions last as long as the memory.
size_t SlabPool::SlabsOfNextBlock(size_t held) const {
  const size_t left = most_blocks_ > blocks_ ? most_blocks_ - blocks_ : 1;
  return std::clamp<size_t>(std::max(held, (free_bytes_ / kSlabBytes - 1) / left + 1), 1, largest_block_);
}

std::shared_ptr<Block> SlabPool::Take(Use use, size_t held, size_t most) {
  if (clean_.empty()) return nullptr;
  const FreeRuns::Run run = clean_.Take(use == Use::kShared ? 1 : std::min(most, SlabsOfNextBlock(held)));
  free_bytes_ -= run.count * kSlabBytes;
  ++blocks_;
  std::shared_ptr<Block> block(new Block{.arena = arena_},
                               [this, run](Block* own) { TakeBack(std::unique_ptr<Block>(own), run); });
  if (arena_)
    block->bytes = block->frames = arena_->bytes().subspan(run.first * kSlabBytes, run.count * kSlabBytes);
  if (use == Use::kShared) Prepare(block, [own = block.get()] { return own->Share(); });
  return block;
}

void SlabPool::Prepare(const std::shared_ptr<Block>& block, std::function<Status()> work) {
  block->busy = true;
  const auto run = [own = block.get(), work = std::move(work)] {
    if (const Status status = work(); !status) own->failure = status.error();
  };
  background_->Run(Background::Queue::kPrepare, run, [block] { block->busy = false; });
}

void SlabPool::TakeBack(std::unique_ptr<Block> block, FreeRuns::Run run) {
  if (closing_) return;
  free_bytes_ += run.count * kSlabBytes;
  const std::shared_ptr<Block> returned = std::move(block);
  const auto clean = [own = returned.get()] {
    own->failure.reset();
    if (!own->Clean())
      own->failure = Error{"cannot deregister memory, so it is not lent again; see the kernel's log"};
  };
  background_->Run(Background::Queue::kClean, clean, [this, returned, run] {
    --blocks_;
    if (!returned->failure) return clean_.Give(run);
    free_bytes_ -= run.count * kSlabBytes;
    Log(returned->failure->message);
  });
}

}  // namespace farheap::memserver
