#include "pager/policy/heat_policy.h"

#include <algorithm>

namespace farheap {
namespace {

// The first nodes are list heads: the wheel's buckets, then these.
constexpr uint32_t kBuckets = Heat::kTicks;
constexpr uint32_t kEntryList = kBuckets;
constexpr uint32_t kColdList = kBuckets + 1;
constexpr uint32_t kPassingList = kBuckets + 2;  // Pages with no lifetime.
constexpr uint32_t kHeldList = kBuckets + 3;
constexpr uint32_t kLists = kBuckets + 4;
constexpr size_t kNodesPerSearch = 16;
constexpr uint32_t kMostSavedSearches = 256;
// All pages of a hint may expire together, and a fault must not wait for millions of them.
constexpr size_t kMostReleasedAtOnce = 16;
constexpr size_t kMostReservedNodes = size_t{1} << 22;

// Gives returning pages a random number from 0 to 7. Each 256 in a row get the same, which keeps runs whole.
uint64_t LotOf(uint64_t returns) { return (returns / 256 * 0x9e3779b97f4a7c15) >> 61; }

}  // namespace

HeatPolicy::HeatPolicy(PageCount budget) {
  // Reserved memory costs nothing until it is used, and spares a fault the wait for a growing vector.
  nodes_.reserve(kLists + std::min(2 * budget.value(), kMostReservedNodes));
  held_at_.reserve(nodes_.capacity());
  nodes_.resize(kLists);
  for (uint32_t list = 0; list < kLists; ++list) nodes_[list].previous = nodes_[list].next = list;
  SetCapacity(budget);
}

void HeatPolicy::SetCapacity(PageCount budget) {
  capacity_ = budget.value();
  entry_limit_ = ShortestLifetime(capacity_);
  while (held_ > capacity_ / 2) Schedule(nodes_[kHeldList].next);
}

FrameId HeatPolicy::Admit(PageKey key, Admission admission, EvictionHistory history) {
  const uint32_t index = Allocate();
  Rekey(FrameId{index}, key);
  Node& node = nodes_[index];
  if (history.left_at == 0) {
    node.heat = Heat::OfNewPage().packed();
    node.lifetime = Heat::OfNewPage().Lifetime();
  } else {
    Reheat(node, admission == Admission::kMiss, history);
  }
  if (admission == Admission::kCold) {
    Append(kColdList, index, Place::kWheel);
  } else {
    Enter(index);
  }
  ++admissions_;
  for (size_t i = 0; i < kMostReleasedAtOnce && held_ > 0; ++i) {
    const uint32_t oldest = nodes_[kHeldList].next;
    if (admissions_ - held_at_[oldest] <= capacity_) break;
    Schedule(oldest);
  }
  return FrameId{index};
}

void HeatPolicy::Touch(FrameId frame) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  // A write soon after the page came in is part of the use that brought it.
  if (node.place != Place::kWheel) return;
  const Heat heat = Heat(node.heat).AfterHit();
  node.heat = heat.packed();
  node.lifetime = heat.Lifetime();
  Return(frame);
}

void HeatPolicy::Hold(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (nodes_[index].place == Place::kOutside) return;
  Withdraw(frame);
  Append(kHeldList, index, Place::kHeld);
  held_at_.resize(nodes_.size());
  held_at_[index] = admissions_;
  while (held_ > capacity_ / 2) Schedule(nodes_[kHeldList].next);
}

void HeatPolicy::Demote(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (nodes_[index].place == Place::kOutside) return;
  Withdraw(frame);
  nodes_[index].heat = 0;
  Append(kColdList, index, Place::kWheel);
}

std::optional<FrameId> HeatPolicy::TakeVictim() {
  if (candidates_ == 0) return std::nullopt;
  if (const std::optional<FrameId> idle = Empty(kColdList) ? FindIdle() : std::nullopt) {
    Withdraw(*idle);
    return idle;
  }
  uint32_t list = Empty(kColdList) ? kPassingList : kColdList;
  if (Empty(list) && candidates_ == entering_ + held_) {
    list = entering_ > 0 ? kEntryList : kHeldList;
  } else if (Empty(list)) {
    while (Empty(hand_)) hand_ = (hand_ + 1) % kBuckets;
    list = hand_;
  }
  const FrameId victim{nodes_[list].next};
  Withdraw(victim);
  return victim;
}

void HeatPolicy::CountMiss(SpaceId space, bool close) {
  ++spaces_[static_cast<size_t>(space) % spaces_.size()].in_this_period;
  if (!close) return;
  idle_searches_ = std::min(idle_searches_ + 1, kMostSavedSearches);
  if (++close_misses_ % kTuning.idle_period != 0) return;
  for (SpaceMisses& each : spaces_) each = {.in_last_period = each.in_this_period};
  most_misses_ = std::ranges::max(spaces_, {}, &SpaceMisses::in_last_period).in_last_period;
}

std::optional<FrameId> HeatPolicy::FindIdle() {
  if (!several_spaces_ || idle_searches_ == 0) return std::nullopt;
  --idle_searches_;
  for (size_t checked = 0; checked < kNodesPerSearch; ++checked) {
    if (++next_to_check_ < kLists || next_to_check_ >= nodes_.size()) next_to_check_ = kLists;
    const Node& node = nodes_[next_to_check_];
    const SpaceMisses misses = spaces_[static_cast<size_t>(node.space) % spaces_.size()];
    if (node.place == Place::kWheel &&
        misses.in_last_period + misses.in_this_period < most_misses_ / kTuning.idle_divisor)
      return FrameId{next_to_check_};
  }
  return std::nullopt;
}

void HeatPolicy::Withdraw(FrameId frame) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  if (node.place == Place::kOutside) return;
  nodes_[node.previous].next = node.next;
  nodes_[node.next].previous = node.previous;
  if (node.place == Place::kEntry) --entering_;
  if (node.place == Place::kHeld) --held_;
  --candidates_;
  node.place = Place::kOutside;
}

void HeatPolicy::Return(FrameId frame) {
  Withdraw(frame);
  Enter(static_cast<uint32_t>(frame));
}

EvictionHistory HeatPolicy::Evicted(FrameId frame) {
  const uint16_t heat = nodes_[static_cast<uint32_t>(frame)].heat;
  Forget(frame);
  curve_.Left();
  if (++evictions_ == 0) ++evictions_;  // Zero means a new page.
  return {.left_at = evictions_, .heat = heat};
}

void HeatPolicy::Forget(FrameId frame) {
  Withdraw(frame);
  const auto index = static_cast<uint32_t>(frame);
  nodes_[index].next = free_;
  free_ = index;
}

void HeatPolicy::Rekey(FrameId frame, PageKey key) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  node.space = key.space;
  several_spaces_ = several_spaces_ || key.space != SpaceId{};
  node.page = Index(key.page);
}

void HeatPolicy::Reheat(Node& node, bool missed, EvictionHistory history) {
  const uint32_t absence = evictions_ - history.left_at;
  curve_.Returned(absence, missed);
  // As many more pages as were evicted meanwhile would have saved it. Pages in use come straight back under
  // any budget.
  if (missed)
    misses_saved_by_a_page_ += 1 / (static_cast<double>(absence + 1) + static_cast<double>(capacity_) / 8);
  if (missed) CountMiss(node.space, absence < 2 * capacity_);
  const Heat before(history.heat);
  Heat heat = missed ? before.AfterMiss(absence, capacity_) : before.AfterPrefetch(absence, capacity_);
  node.heat = heat.packed();

  const uint64_t lot = LotOf(returns_++);
  // The pages of a loop all return alike, and with equal lifetimes each would leave just before its turn.
  if (lot < 2) heat = heat.Cooled();
  // Pages that are fetched together leave together if their lifetimes are the same.
  if (missed || !heat.Resembles(run_heat_)) run_heat_ = heat;
  node.lifetime = run_heat_.Lifetime();
  // Some cold pages must turn the wheel, or a loop that fits would never displace what is no longer used.
  if (lot == 7 && absence < 2 * capacity_)
    node.lifetime = std::max(node.lifetime, Heat::OfNewPage().Lifetime());
}

uint32_t HeatPolicy::Allocate() {
  if (free_ == 0) {
    nodes_.emplace_back();
    return static_cast<uint32_t>(nodes_.size() - 1);
  }
  const uint32_t index = free_;
  free_ = nodes_[index].next;
  return index;
}

void HeatPolicy::Append(uint32_t list, uint32_t index, Place place) {
  Node& node = nodes_[index];
  node.place = place;
  node.next = list;
  node.previous = nodes_[list].previous;
  nodes_[node.previous].next = index;
  nodes_[list].previous = index;
  if (place == Place::kEntry) ++entering_;
  if (place == Place::kHeld) ++held_;
  ++candidates_;
}

void HeatPolicy::Enter(uint32_t index) {
  Append(kEntryList, index, Place::kEntry);
  while (entering_ > entry_limit_) Schedule(nodes_[kEntryList].next);
}

void HeatPolicy::Schedule(uint32_t index) {
  Withdraw(FrameId{index});
  const uint16_t lifetime = nodes_[index].lifetime;
  Append(lifetime == 0 ? kPassingList : (hand_ + lifetime) % kBuckets, index, Place::kWheel);
}

}  // namespace farheap
