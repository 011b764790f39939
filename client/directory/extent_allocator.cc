#include "client/directory/extent_allocator.h"

#include <algorithm>

namespace farheap::client {
namespace {

constexpr size_t kLeastLookahead = 1 * kMiB / kPageSize;
constexpr size_t kUsualLookahead = 4 * kMiB / kPageSize;
// Twice this and one extent may lie unused, which has to stay under 32 MiB.
constexpr size_t kMostLookahead = 12 * kMiB / kPageSize;
constexpr Duration kWaitForTransfers = std::chrono::milliseconds(5);

}  // namespace

ExtentAllocator::ExtentAllocator(const ServerList& servers, const StoreSettings& settings, size_t piece_bytes,
                                 uint64_t seed)
    : redundancy_(settings.redundancy),
      piece_bytes_(piece_bytes),
      extent_pages_(fabric::kSlabBytes / piece_bytes / 64 * 64),
      position_bits_(std::bit_width(extent_pages_ - 1)),
      spills_at_half_(settings.spills_at_half),
      // A page that is overwritten may keep its old position for a moment.
      reserved_extents_(settings.reserved_pages == 0 ? 0 : (settings.reserved_pages - 1) / extent_pages_ + 3),
      supply_(servers, settings, seed),
      reservation_(servers),
      width_(redundancy_.pieces()) {}

Location ExtentAllocator::Reserve() {
  Extent& extent = *offered_[first_offered_];
  const uint32_t position = extent.positions.Take();
  --available_;
  if (extent.positions.free() == 0) {
    extent.offered = false;
    if (++first_offered_ == offered_.size()) first_offered_ = 0;
    --offered_count_;
  }
  return {Location::Kind::kRemote, extent.id << position_bits_ | position};
}

void ExtentAllocator::Cancel(Location location) {
  Extent& extent = ExtentOf(location);
  extent.positions.Give(PositionOf(location));
  if (extent.offered) {
    ++available_;
  } else {
    Offer(extent);
  }
  if (extent.positions.taken() == 0) emptied_.push_back(extent.id);
}

void ExtentAllocator::Commit(Location location) {
  Extent& extent = ExtentOf(location);
  ++extent.stored;
  CountPages(extent, 1);
}

void ExtentAllocator::Free(Location location) {
  Extent& extent = ExtentOf(location);
  --extent.stored;
  CountPages(extent, -1);
  Cancel(location);
}

void ExtentAllocator::CountPages(const Extent& extent, int64_t pages) {
  if (!Alive(extent)) return;
  stored_pages_ += pages;
  stored_pieces_ += pages * static_cast<int64_t>(Count(extent.present));
  if (extent.reachable != LowBits(redundancy_.pieces())) degraded_pages_ += pages;
}

void ExtentAllocator::Offer(Extent& extent) {
  // Waiting until many positions are free keeps writes contiguous. Erasure coding waits for fewer, because
  // its users want to save memory.
  const size_t enough = offer_single_holes_ ? 1 : extent_pages_ / (redundancy_.data > 1 ? 32 : 8);
  if (!extent.writable || extent.migration != Extent::MigrationReason::kNone ||
      extent.positions.free() < enough)
    return;
  extent.offered = true;
  offered_[(first_offered_ + offered_count_++) % offered_.size()] = &extent;
  available_ += extent.positions.free();
}

void ExtentAllocator::Withdraw(const Extent& extent) {
  size_t place = first_offered_;
  while (offered_[place] != &extent) place = place + 1 == offered_.size() ? 0 : place + 1;
  offered_[place] = offered_[(first_offered_ + --offered_count_) % offered_.size()];
  available_ -= extent.positions.free();
}

void ExtentAllocator::Reoffer() {
  first_offered_ = offered_count_ = available_ = 0;
  // Empty extents come last, so that they stay empty and can be given back.
  for (const bool empty : {false, true}) {
    for (const auto& extent : extents_) {
      if (!extent || (extent->positions.taken() == 0) != empty) continue;
      extent->offered = false;
      Offer(*extent);
    }
  }
}

void ExtentAllocator::Classify(Extent& extent) {
  writable_extents_ -= extent.writable ? 1 : 0;
  extent.present = extent.Where([](const RemoteServer&) { return true; });
  extent.reachable = extent.Where([](const RemoteServer& server) { return server.up(); });
  extent.writable =
      Count(extent.present) >= width_ &&
      extent.present == extent.Where([](const RemoteServer& server) { return server.accepting(); });
  writable_extents_ += extent.writable ? 1 : 0;
}

void ExtentAllocator::Review() {
  width_ = supply_.Width();
  stored_pages_ = stored_pieces_ = degraded_pages_ = 0;
  for (const auto& extent : extents_) {
    if (!extent) continue;
    Classify(*extent);
    CountPages(*extent, extent->stored);
    if (extent->positions.taken() == 0 || (!Alive(*extent) && extent->present != 0)) {
      emptied_.push_back(extent->id);
    }
  }
  Reoffer();
  starved_ = false;
  NoteCapacityChange();
}

uint64_t ExtentAllocator::Forget(const RemoteServer& server) {
  uint64_t gone = 0;
  for (const auto& extent : extents_) {
    if (!extent) continue;
    const bool was_alive = Alive(*extent);
    ForEachBit(extent->On(server), [&](size_t piece) { extent->pieces[piece] = {}; });
    Classify(*extent);
    if (was_alive && !Alive(*extent)) gone += extent->stored;
  }
  return gone;
}

size_t ExtentAllocator::Lookahead() const {
  const size_t usual = redundancy_.data > 1 ? kUsualLookahead / 2 : kUsualLookahead;
  return std::clamp<size_t>(std::max(std::min(stored_pages_, usual), stored_pages_ / 64), kLeastLookahead,
                            kMostLookahead);
}

void ExtentAllocator::Grow(Time now) {
  size_t most_extents = size_t{1} << (Location::kIndexBits - position_bits_);
  if (spills_at_half_)
    most_extents =
        std::clamp<size_t>((extent_ids_.taken() + supply_.SetsLeft()) / 2, extent_ids_.taken(), most_extents);
  while (extent_ids_.taken() < most_extents) {
    std::vector<Extent::Piece> pieces = supply_.TakeSet();
    if (pieces.empty()) break;
    Add(std::move(pieces));
  }
  if (reserved_extents_ > 0) reservation_.Review(Less(reserved_extents_, writable_extents_), width_);
  starved_ = false;
  capacity_changed_ = false;
  ask_at_ = {};
  if (!Short()) return;

  const size_t wanted = (Lookahead() - available_ + extent_pages_ - 1) / extent_pages_;
  const SlabSupply::Outlook outlook = supply_.Ask(std::min(wanted, most_extents - extent_ids_.taken()), now);
  ask_at_ = outlook.review_at;
  starved_ = !outlook.granting && !outlook.may_recover;
  const bool offered_single_holes = std::exchange(offer_single_holes_, !outlook.granting);
  if (offer_single_holes_ && !offered_single_holes) Reoffer();
}

void ExtentAllocator::Add(std::vector<Extent::Piece> pieces) {
  if (extent_ids_.free() == 0) {
    extent_ids_.Grow(std::max<size_t>(64, extent_ids_.size()));
    extents_.resize(extent_ids_.size());
    offered_.resize(extent_ids_.size());
    emptied_.reserve(extent_ids_.size());
    Reoffer();
  }
  const uint32_t id = extent_ids_.Take();
  extents_[id] = std::make_unique<Extent>(
      Extent{.id = id, .pieces = std::move(pieces), .positions = Bitmap(extent_pages_)});
  Classify(*extents_[id]);
  Offer(*extents_[id]);
}

void ExtentAllocator::ReleaseSlabs(Extent& extent) {
  for (Extent::Piece& piece : extent.pieces) {
    if (piece.server != nullptr) piece.server->Release(piece.slab);
    piece = {};
  }
  Classify(extent);
}

void ExtentAllocator::Trim() {
  std::erase_if(emptied_, [&](uint32_t id) {
    Extent* extent = extents_[id].get();
    if (extent == nullptr) return true;
    const bool empty = extent->positions.taken() == 0;
    if (Alive(*extent) && (!empty || (extent->offered && SurplusExtents() == 0))) return true;
    if (extent->transfers > 0) return false;
    ReleaseSlabs(*extent);
    if (!empty) return true;  // The slots of its lost pages still point here.
    if (extent->offered) Withdraw(*extent);
    extents_[id].reset();
    extent_ids_.Give(id);
    return true;
  });
}

Time ExtentAllocator::deadline(Time now) const {
  const Time grow_at = capacity_changed_ ? Time() : Short() ? ask_at_ : Time::max();
  if (emptied_.empty()) return grow_at;
  return std::min(grow_at, now + kWaitForTransfers);
}

uint64_t ExtentAllocator::StoredBytesOn(const RemoteServer& server) const {
  uint64_t pages = 0;
  for (const auto& extent : extents_) {
    if (extent && extent->On(server) != 0) pages += extent->stored;
  }
  return pages * piece_bytes_;
}

uint64_t ExtentAllocator::FreePages() const {
  uint64_t pages = supply_.SetsLeft() * extent_pages_;
  for (const auto& extent : extents_) {
    if (extent && extent->writable) pages += extent->positions.free();
  }
  return pages;
}

}  // namespace farheap::client
