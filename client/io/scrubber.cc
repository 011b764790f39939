#include "client/io/scrubber.h"

namespace farheap::client {
namespace {

constexpr uint32_t kSlotsPerStep = 4096;

}  // namespace

Time Scrubber::deadline() const {
  if (reading_) return reader_.has_scrubbed() ? Time() : Time::max();
  const bool wanted = directory_.redundancy.spare > 0 && directory_.extents.stored_pages() > 0;
  return wanted && pace_.between_steps > Duration::zero() ? next_at_ : Time::max();
}

// Whether the page has spare pieces, and all are within reach. Repairing any other page checks it anyway.
bool Scrubber::IsWhole(Location location) const {
  if (location.kind() != Location::Kind::kRemote) return false;
  const Extent& extent = directory_.extents.ExtentOf(location);
  return extent.reachable == extent.present && Count(extent.present) > directory_.redundancy.data;
}

void Scrubber::Work(Time now) {
  if (reading_) {
    Arrival arrival;
    if (reader_.CollectScrubbed({&arrival, 1}) == 0) return;
    reader_.Recycle(arrival.buffer);
    reading_ = false;
    return;
  }
  next_at_ = now + pace_.between_steps;
  std::array<Slot, Store::kUsualFetchPages> slots{};
  size_t found = 0;
  uint32_t next = cursor_;
  for (; next < std::min(directory_.slots.limit(), cursor_ + kSlotsPerStep) && found < slots.size(); ++next) {
    if (IsWhole(directory_.slots[Slot{next}].location)) slots[found++] = Slot{next};
  }
  reading_ = found > 0 && reader_.Start({slots.data(), found}, first_piece_, Reader::Purpose::kScrub);
  if (found > 0 && !reading_) return;
  cursor_ = next;
  if (cursor_ < directory_.slots.limit()) return;
  cursor_ = 0;
  first_piece_ += directory_.redundancy.data;
  if (first_piece_ < directory_.redundancy.pieces()) return;
  first_piece_ = 0;
  next_at_ = now + pace_.between_passes;
}

}  // namespace farheap::client
