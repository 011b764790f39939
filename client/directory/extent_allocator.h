#pragma once

#include <memory>
#include <vector>

#include "client/directory/extent.h"
#include "client/directory/reservation.h"
#include "client/directory/slab_supply.h"
#include "client/directory/slot_table.h"
#include "common/base/less.h"

namespace farheap::client {

// The positions for pages on servers. Grows ahead of need, reuses holes, and gives empty extents back.
class ExtentAllocator {
 public:
  ExtentAllocator(const ServerList& servers, const StoreSettings& settings, size_t piece_bytes,
                  uint64_t seed);

  Extent& ExtentOf(Location location) { return *extents_[location.index() >> position_bits_]; }
  uint32_t PositionOf(Location location) const { return location.index() & LowBits(position_bits_); }
  fabric::RemoteAddress AddressOf(const Extent& extent, size_t piece, Location location) const {
    return {extent.pieces[piece].slab, static_cast<uint32_t>(PositionOf(location) * piece_bytes_)};
  }
  // Whether `next` lies `pages` after `first` in the same extent.
  bool Continues(Location first, size_t pages, Location next) const {
    return next == first + pages && PositionOf(next) != 0;
  }
  bool Alive(const Extent& extent) const { return Count(extent.present) >= redundancy_.data; }

  // How many positions Reserve can give now.
  size_t available() const { return available_; }
  // None is available, and none is worth waiting for.
  bool Exhausted() const { return available_ == 0 && starved_; }
  // A position's life is Reserve and Cancel, or Reserve, Commit and Free.
  Location Reserve();
  void Cancel(Location location);
  void Commit(Location location);
  void Free(Location location);

  void Poll(Time now) {
    if (!emptied_.empty()) Trim();
    if (capacity_changed_ || (Short() && now >= ask_at_)) Grow(now);
  }
  // When Poll next has work.
  Time deadline(Time now) const;
  // Call after a change in the servers' health.
  void Review();
  void NoteCapacityChange() { capacity_changed_ = true; }
  // Drops a lost server's pieces, and returns how many pages are gone with them.
  uint64_t Forget(const RemoteServer& server);

  // For the migrator. Some entries are null.
  const std::vector<std::unique_ptr<Extent>>& extents() const { return extents_; }
  // How many pieces a page gets if it is written now.
  size_t width() const { return width_; }
  // How many extents could be emptied into the holes of the others.
  size_t SurplusExtents() const { return Less(available_, 2 * Lookahead()) / extent_pages_; }
  size_t extent_pages() const { return extent_pages_; }
  // Call after changing which extents are being migrated.
  void Reoffer();
  // Has the extent given back if it is empty already.
  void NoteUnwanted(const Extent& extent) { emptied_.push_back(extent.id); }

  // Null unless the store has a `reserved_pages`.
  const Reservation* reservation() const { return reserved_extents_ > 0 ? &reservation_ : nullptr; }

  uint64_t stored_pages() const { return stored_pages_; }
  uint64_t degraded_pages() const { return degraded_pages_; }
  uint64_t remote_bytes() const { return stored_pieces_ * piece_bytes_; }
  uint64_t StoredBytesOn(const RemoteServer& server) const;
  uint64_t FreePages() const;

 private:
  // How many free positions to keep at hand.
  size_t Lookahead() const;
  bool Short() const { return available_ < Lookahead(); }
  void Grow(Time now);
  void Add(std::vector<Extent::Piece> pieces);
  void Trim();
  void ReleaseSlabs(Extent& extent);
  void Classify(Extent& extent);
  void Offer(Extent& extent);
  void Withdraw(const Extent& extent);
  void CountPages(const Extent& extent, int64_t pages);

  const Redundancy redundancy_;
  const size_t piece_bytes_;
  const size_t extent_pages_;
  const int position_bits_;
  const bool spills_at_half_;
  const size_t reserved_extents_;
  SlabSupply supply_;
  Reservation reservation_;
  size_t writable_extents_ = 0;
  std::vector<std::unique_ptr<Extent>> extents_;
  Bitmap extent_ids_;
  size_t width_;

  // The extents that take new pages, in turn. A ring with a place for every extent.
  std::vector<Extent*> offered_;
  size_t first_offered_ = 0;
  size_t offered_count_ = 0;
  size_t available_ = 0;
  // While servers grant nothing, even a single hole is offered.
  bool offer_single_holes_ = false;
  bool starved_ = false;
  bool capacity_changed_ = false;
  Time ask_at_;
  // Extents that may have slabs to give back.
  std::vector<uint32_t> emptied_;

  uint64_t stored_pages_ = 0;
  uint64_t stored_pieces_ = 0;
  uint64_t degraded_pages_ = 0;
};

}  // namespace farheap::client
