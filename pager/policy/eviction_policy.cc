#include "pager/policy/eviction_policy.h"

#include <algorithm>

namespace farheap {
namespace {

// The first nodes are list heads: the wheel's buckets, then these two.
constexpr uint32_t kBuckets = 1024;
constexpr uint32_t kEntryList = kBuckets;
constexpr uint32_t kColdList = kBuckets + 1;
constexpr uint32_t kLists = kBuckets + 2;

}  // namespace

EvictionPolicy::EvictionPolicy(size_t capacity_pages) : nodes_(kLists) {
  for (uint32_t list = 0; list < kLists; ++list) nodes_[list].previous = nodes_[list].next = list;
  SetCapacity(capacity_pages);
}

void EvictionPolicy::SetCapacity(size_t capacity_pages) {
  capacity_ = capacity_pages;
  entry_limit_ = std::max(capacity_ / 8, std::min<size_t>(capacity_ / 2, 512));
}

Frame EvictionPolicy::Admit(PageKey key, Admission admission, History history) {
  const uint32_t index = Allocate();
  Rekey(Frame{index}, key);
  Node& node = nodes_[index];
  node.heat = history.heat / 2;
  if (history.left_at != 0) {
    const uint32_t absence = static_cast<uint32_t>(evictions_) - history.left_at;
    curve_.Record(absence, admission == Admission::kMiss);
    if (admission == Admission::kMiss && absence < capacity_) node.heat = std::min(history.heat + 1, 7);
  }
  node.stay = 4 << node.heat;
  if (admission == Admission::kCold) {
    Append(kColdList, index, Place::kWheel);
  } else {
    Enter(index);
  }
  return Frame{index};
}

void EvictionPolicy::Touch(Frame frame) {
  if (nodes_[static_cast<uint32_t>(frame)].place == Place::kWheel) Return(frame);
}

void EvictionPolicy::Demote(Frame frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (nodes_[index].place == Place::kOutside) return;
  Withdraw(frame);
  nodes_[index].heat = 0;
  Append(kColdList, index, Place::kWheel);
}

std::optional<Frame> EvictionPolicy::TakeVictim() {
  if (candidates_ == 0) return std::nullopt;
  uint32_t list = kColdList;
  if (Empty(list) && candidates_ == entering_) {
    list = kEntryList;
  } else if (Empty(list)) {
    while (Empty(hand_)) hand_ = (hand_ + 1) % kBuckets;
    list = hand_;
  }
  const Frame victim{nodes_[list].next};
  Withdraw(victim);
  return victim;
}

void EvictionPolicy::Withdraw(Frame frame) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  if (node.place == Place::kOutside) return;
  nodes_[node.previous].next = node.next;
  nodes_[node.next].previous = node.previous;
  if (node.place == Place::kEntry) --entering_;
  --candidates_;
  node.place = Place::kOutside;
}

void EvictionPolicy::Return(Frame frame) {
  Withdraw(frame);
  Enter(static_cast<uint32_t>(frame));
}

History EvictionPolicy::Evicted(Frame frame) {
  const uint16_t heat = nodes_[static_cast<uint32_t>(frame)].heat;
  Forget(frame);
  if (static_cast<uint32_t>(++evictions_) == 0) ++evictions_;  // Zero means a new page.
  return {.left_at = static_cast<uint32_t>(evictions_), .heat = heat};
}

void EvictionPolicy::Forget(Frame frame) {
  Withdraw(frame);
  const auto index = static_cast<uint32_t>(frame);
  nodes_[index].next = free_;
  free_ = index;
}

void EvictionPolicy::Rekey(Frame frame, PageKey key) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  node.space = key.space;
  node.page = key.page;
}

uint32_t EvictionPolicy::Allocate() {
  if (free_ == 0) {
    nodes_.emplace_back();
    return static_cast<uint32_t>(nodes_.size() - 1);
  }
  const uint32_t index = free_;
  free_ = nodes_[index].next;
  return index;
}

void EvictionPolicy::Append(uint32_t list, uint32_t index, Place place) {
  Node& node = nodes_[index];
  node.place = place;
  node.next = list;
  node.previous = nodes_[list].previous;
  nodes_[node.previous].next = index;
  nodes_[list].previous = index;
  if (place == Place::kEntry) ++entering_;
  ++candidates_;
}

void EvictionPolicy::Enter(uint32_t index) {
  Append(kEntryList, index, Place::kEntry);
  while (entering_ > entry_limit_) {
    const uint32_t oldest = nodes_[kEntryList].next;
    Withdraw(Frame{oldest});
    Append((hand_ + nodes_[oldest].stay) % kBuckets, oldest, Place::kWheel);
  }
}

}  // namespace farheap
