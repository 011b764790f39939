#include "client/local/local_backlog.h"

#include <algorithm>

namespace farheap::client {
namespace {

constexpr size_t kMostWriting = 256;
constexpr Duration kDiskRetry = std::chrono::seconds(1);

}  // namespace

Location LocalBacklog::Hold(Slot slot, PageBytes page) {
  if (taken_.free() == 0) {
    taken_.Grow(kMostWriting);
    cells_.resize(taken_.size());
  }
  auto copy = std::make_shared<PageArray>();
  std::copy(page.begin(), page.end(), copy->begin());
  const uint32_t cell = taken_.Take();
  cells_[cell] = {slot, std::move(copy)};
  waiting_.insert(cell);
  return {Location::Kind::kHeld, cell};
}

void LocalBacklog::Free(Location location) {
  if (location.kind() == Location::Kind::kSpilled) {
    --spilled_;
    return file_->Free(location.index());
  }
  cells_[location.index()] = {};
  waiting_.erase(location.index());
  taken_.Give(location.index());
}

size_t LocalBacklog::spill_credits() const {
  return CanSpill() ? kMostWriting - std::min(kMostWriting, held_pages()) : 0;
}

void LocalBacklog::Spill(Time now) {
  while (CanSpill() && !waiting_.empty() && writing_ < kMostWriting) WriteFirstWaiting();
  if (now < deadline()) return;
  if (waiting_.empty()) {
    disk_error_ = 0;
  } else {
    WriteFirstWaiting();
  }
}

Time LocalBacklog::deadline() const {
  if (CanSpill()) return !waiting_.empty() && writing_ < kMostWriting ? Time() : Time::max();
  return file_ && writing_ == 0 ? retry_at_ : Time::max();
}

void LocalBacklog::SpillNow(Location held) {
  const uint32_t cell = held.index();
  waiting_.erase(cell);
  const uint32_t position = file_->Reserve();
  const std::shared_ptr<const PageArray>& page = cells_[cell].page;
  ++writing_;
  file_->Write(position, page,
               [this, cell, page, position](int error) { Written(cell, page.get(), position, error); });
}

void LocalBacklog::Written(uint32_t cell, const PageArray* page, uint32_t position, int error) {
  --writing_;
  disk_error_ = error;
  if (error != 0) retry_at_ = clock_() + kDiskRetry;
  const bool still_wanted = cells_[cell].page.get() == page;
  if (error != 0 || !still_wanted) {
    file_->Free(position);
    if (still_wanted) waiting_.insert(cell);
    return;
  }
  slots_[cells_[cell].slot].location = {Location::Kind::kSpilled, position};
  ++spilled_;
  Free({Location::Kind::kHeld, cell});
}

}  // namespace farheap::client
