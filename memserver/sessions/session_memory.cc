#include "memserver/sessions/session_memory.h"

#include <cstring>

namespace farheap::memserver {

using fabric::kSlabBytes;

void SessionMemory::Attach(fabric::verbs::Domain domain) {
  ++connections_;
  over_rdma_ = domain != nullptr;
  if (!over_rdma_ || domain == domain_) return;
  domain_ = std::move(domain);
  ++domains_;
}

Result<const Slab*> SessionMemory::Grant(uint32_t id, SlabPool::Use use, size_t most) {
  if (with_spares_.empty()) {
    std::shared_ptr<Block> block = pool_.Take(use, slabs_.size(), most);
    if (!block) return nullptr;
    Add(std::move(block));
  }
  const uint64_t serial = *with_spares_.begin();
  OwnBlock& own = blocks_.at(serial);
  if (own.clean.empty() && !own.block->busy) {
    own.clean.push_back(own.released.back());
    own.released.pop_back();
    pool_.Prepare(own.block, [start = own.block->bytes.data() + own.clean.back() * kSlabBytes] {
      std::memset(start, 0, kSlabBytes);
      return Status();
    });
  }
  const Result<bool> ready = MakeReady(own.block);
  if (!ready && own.spare() == own.slabs) Drop(serial);
  if (!ready) return ready.error();
  if (!*ready) return nullptr;

  const uint32_t number = own.clean.back();
  own.clean.pop_back();
  if (own.spare() == 0) with_spares_.erase(serial);
  pool_.CountGrant();
  const Slab slab{own.block, own.block->bytes.subspan(number * kSlabBytes, kSlabBytes)};
  return &(slabs_[id] = {slab, serial, number, connections_}).slab;
}

Result<const Slab*> SessionMemory::Open(uint32_t id) {
  const Slab* slab = Find(id);
  const Result<bool> ready = MakeReady(slab->block);
  if (!ready) return ready.error();
  return *ready ? slab : nullptr;
}

Result<bool> SessionMemory::MakeReady(const std::shared_ptr<Block>& block) {
  if (!block->busy && !block->failure && over_rdma_ && block->domain != domain_)
    pool_.Prepare(block, [own = block.get(), domain = domain_] { return own->Expose(domain); });
  if (block->busy) return false;
  if (std::optional<Error> failure = std::exchange(block->failure, std::nullopt)) return *failure;
  return true;
}

const Slab* SessionMemory::Find(uint32_t id) const {
  const auto found = slabs_.find(id);
  return found == slabs_.end() ? nullptr : &found->second.slab;
}

bool SessionMemory::Claim(uint32_t id) {
  const auto found = slabs_.find(id);
  if (found != slabs_.end()) found->second.claimed_by = connections_;
  return found != slabs_.end();
}

bool SessionMemory::Release(uint32_t id) {
  const auto found = slabs_.find(id);
  if (found == slabs_.end()) return false;
  const uint64_t serial = found->second.block;
  OwnBlock& own = blocks_.at(serial);
  own.released.push_back(found->second.number);
  slabs_.erase(found);
  pool_.CountRelease(1);
  with_spares_.insert(serial);
  if (own.spare() == own.slabs) Drop(serial);
  return true;
}

void SessionMemory::ReleaseUnclaimed() {
  std::vector<uint32_t> unclaimed;
  for (const auto& [id, holding] : slabs_) {
    if (holding.claimed_by != connections_) unclaimed.push_back(id);
  }
  for (const uint32_t id : unclaimed) Release(id);
  DropEmptyBlocks();
}

void SessionMemory::DropEmptyBlocks() {
  for (auto next = with_spares_.begin(); next != with_spares_.end();) {
    const uint64_t serial = *next++;
    if (const OwnBlock& own = blocks_.at(serial); own.spare() == own.slabs) Drop(serial);
  }
}

void SessionMemory::Add(std::shared_ptr<Block> block) {
  // A block of a pool without an arena has no frames, and one slab.
  const size_t slabs = std::max<size_t>(block->frames.size() / kSlabBytes, 1);
  OwnBlock& own = blocks_[++last_serial_] = {std::move(block), slabs};
  for (size_t number = slabs; number-- > 0;) own.clean.push_back(number);
  with_spares_.insert(last_serial_);
  set_aside_ += slabs;
}

void SessionMemory::Drop(uint64_t serial) {
  set_aside_ -= blocks_.at(serial).slabs;
  with_spares_.erase(serial);
  blocks_.erase(serial);
}

}  // namespace farheap::memserver
