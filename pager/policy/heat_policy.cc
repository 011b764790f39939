#include "pager/policy/heat_policy.h"

#include <algorithm>

namespace farheap {
namespace {

// The first nodes are list heads: the wheel's buckets, then these.
constexpr uint32_t kBuckets = Heat::kTicks;
constexpr uint32_t kEntryList = kBuckets;
constexpr uint32_t kColdList = kBuckets + 1;
constexpr uint32_t kNoLifetimeList = kBuckets + 2;
constexpr uint32_t kHeldList = kBuckets + 3;
constexpr uint32_t kWindowList = kBuckets + 4;
constexpr uint32_t kWindowAgainList = kBuckets + 5;
constexpr uint32_t kPostponedList = kBuckets + 6;
constexpr uint32_t kLists = kBuckets + 7;
constexpr size_t kNodesPerSearch = 16;
constexpr uint32_t kMostSavedSearches = 256;
// All pages of a hint may expire together, and a fault must not wait for millions of them.
constexpr size_t kMostReleasedAtOnce = 16;
constexpr size_t kMostSecondChances = 1024;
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
  while (count(Place::kHeld) > capacity_ / 2) Schedule(nodes_[kHeldList].next);
}

void HeatPolicy::OpenWindow(PageCount spare) {
  window_open_ = true;
  window_limit_ = std::min(entry_limit_, kTuning.first_window);
  spare_for_window_ = spare.value();
}

FrameId HeatPolicy::Admit(PageKey key, Admission admission, EvictionHistory history) {
  const uint32_t index = Allocate();
  Rekey(FrameId{index}, key);
  Node& node = nodes_[index];
  node.reason = Reason::kOther;
  node.missed = admission == Admission::kMiss;
  node.postponed = false;
  const uint32_t absence = evictions_ - history.left_at;
  const size_t largest_window = (capacity_ + spare_for_window_) / kTuning.window_divisor;
  // The window grows while a larger one would have kept what the pass needs again.
  const bool again = history.reason() == Reason::kWindow && absence < largest_window;
  if (again && window_limit_ < largest_window) ++window_limit_;
  if (history.left_at != 0) curve_.Returned(absence, admission == Admission::kMiss);
  if (admission == Admission::kPassMiss) curve_.PassMissed();
  const bool for_pass = admission == Admission::kPass || admission == Admission::kPassMiss;
  if (history.left_at == 0 || for_pass || admission == Admission::kRefill) {
    node.SetHeat(history.left_at == 0 ? Heat::OfNewPage() : Heat(history.heat()));
  } else {
    Reheat(node, admission == Admission::kMiss, history);
  }
  if (for_pass) {
    Append(again ? kWindowAgainList : kWindowList, index, again ? Place::kWindowAgain : Place::kWindow);
  } else if (admission == Admission::kCold) {
    Append(kColdList, index, Place::kCold);
  } else {
    Enter(index);
  }
  ++admissions_;
  for (size_t i = 0; i < kMostReleasedAtOnce && count(Place::kHeld) > 0; ++i) {
    const uint32_t oldest = nodes_[kHeldList].next;
    if (admissions_ - held_at_[oldest] <= capacity_) break;
    Schedule(oldest);
  }
  return FrameId{index};
}

void HeatPolicy::Inherit(FrameId frame, FrameId original) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  node.SetHeat(Heat(std::max(node.heat, nodes_[static_cast<uint32_t>(original)].heat)));
}

void HeatPolicy::Touch(FrameId frame) {
  Node& node = nodes_[static_cast<uint32_t>(frame)];
  // A write soon after the page came in is part of the use that brought it.
  if (node.place != Place::kWheel && node.place != Place::kCold) return;
  node.SetHeat(Heat(node.heat).AfterHit(kTuning.heat_of_a_write));
  Return(frame);
}

void HeatPolicy::OnLook(FrameId frame, bool used) {
  const auto index = static_cast<uint32_t>(frame);
  Node& node = nodes_[index];
  if (node.place != Place::kEntry && node.place != Place::kWheel && node.place != Place::kCold) return;
  if (!ages_.OnLook(frame, used)) return;
  node.SetHeat(Heat(node.heat).AfterHit(kTuning.heat_of_a_hit));
  if (node.place != Place::kEntry) Schedule(index);
}

void HeatPolicy::MoveToWindow(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (nodes_[index].place == Place::kOutside) return;
  Withdraw(frame);
  Append(kWindowList, index, Place::kWindow);
}

void HeatPolicy::Hold(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (nodes_[index].place == Place::kOutside) return;
  Withdraw(frame);
  Append(kHeldList, index, Place::kHeld);
  held_at_.resize(nodes_.size());
  held_at_[index] = admissions_;
  while (count(Place::kHeld) > capacity_ / 2) Schedule(nodes_[kHeldList].next);
}

void HeatPolicy::Demote(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (nodes_[index].place == Place::kOutside) return;
  Withdraw(frame);
  nodes_[index].heat = 0;
  Append(kColdList, index, Place::kCold);
}

std::optional<FrameId> HeatPolicy::TakeVictim() {
  if (candidates_ == 0) return std::nullopt;
  if (in_window() > (window_open_ ? window_limit_ : 0) || in_window() == candidates_)
    return Take(NextOfWindow(), Reason::kWindow);
  // Without looks, the order of last use is just the order of arrival.
  const bool mostly_seen = ages_.seen_pages() > PageCount(candidates_ / 4);
  const std::optional<FrameId> oldest = mostly_seen ? ages_.oldest() : ages_.oldest_unused();
  if (!Empty(kColdList)) {
    // A page that was found there when the process attached may have proved to be in use.
    const uint32_t first = nodes_[kColdList].next;
    return Take(oldest && ages_.SeenInUse(FrameId{first}) ? static_cast<uint32_t>(*oldest) : first,
                Reason::kOther);
  }
  if (!Empty(kPostponedList)) {
    if (count(Place::kWheel) + in_window() <= capacity_ / kTuning.unshared_divisor) return TakePostponed();
    if (count(Place::kWheel) == 0) return Take(NextOfWindow(), Reason::kWindow);
  }
  if (oldest && duel_.ChooseAge(capacity_)) return Take(static_cast<uint32_t>(*oldest), Reason::kAge);
  const std::optional<FrameId> idle = FindIdle();
  return Take(idle           ? static_cast<uint32_t>(*idle)
              : window_open_ ? NextUnmissed()
                             : NextByHeat(),
              oldest ? Reason::kHeat : Reason::kOther);
}

bool HeatPolicy::TakeAlong(FrameId victim, FrameId neighbour) {
  const Node& taken = nodes_[static_cast<uint32_t>(victim)];
  const Node& node = nodes_[static_cast<uint32_t>(neighbour)];
  // Where looks show which pages are in use, a neighbour's lifetime says too little.
  if (node.place != Place::kWheel || taken.reason != Reason::kOther || ages_.Seen(neighbour)) return false;
  const uint32_t ticks_left = node.lifetime == 0 ? 0 : (node.due + kBuckets - hand_) % kBuckets;
  if (ticks_left > node.lifetime / kTuning.nearly_due_divisor) return false;
  Take(static_cast<uint32_t>(neighbour), Reason::kOther);
  return true;
}

std::optional<FrameId> HeatPolicy::TakeOldest() {
  if (!window_open_ && in_window() > 0) return Take(NextOfWindow(), Reason::kWindow);
  const std::optional<FrameId> oldest = ages_.oldest_unused();
  return oldest ? std::optional(Take(static_cast<uint32_t>(*oldest), Reason::kOther)) : std::nullopt;
}

bool HeatPolicy::IsUntried(FrameId frame) const {
  const Node& node = nodes_[static_cast<uint32_t>(frame)];
  return node.place != Place::kOutside && node.heat <= Heat::OfNewPage().packed() && !ages_.Seen(frame);
}

uint32_t HeatPolicy::NextByHeat() {
  if (!Empty(kNoLifetimeList)) return nodes_[kNoLifetimeList].next;
  if (count(Place::kWheel) == 0) return nodes_[Empty(kEntryList) ? kHeldList : kEntryList].next;
  while (Empty(hand_)) hand_ = (hand_ + 1) % kBuckets;
  return nodes_[hand_].next;
}

// A job whose pages fit has learnt little of their heat. Those that it missed are still the likeliest to be
// in use, so they should not be the ones to make room for a pass.
uint32_t HeatPolicy::NextUnmissed() {
  for (size_t i = 0; i < kMostSecondChances; ++i) {
    const uint32_t index = NextByHeat();
    Node& node = nodes_[index];
    if (!node.missed || node.place != Place::kWheel) return index;
    node.missed = false;
    node.SetHeat(Heat(std::max(node.heat, Heat::OfNewPage().AfterHit(kTuning.heat_of_a_hit).packed())));
    Schedule(index);
  }
  return NextByHeat();
}

// Pages that the pass needs again and again may fill three quarters of the window.
uint32_t HeatPolicy::NextOfWindow() const {
  return nodes_[count(Place::kWindowAgain) > 3 * count(Place::kWindow) ? kWindowAgainList : kWindowList].next;
}

FrameId HeatPolicy::Take(uint32_t index, Reason reason) {
  Withdraw(FrameId{index});
  nodes_[index].reason = reason;
  return FrameId{index};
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
  ages_.Remove(frame);
  Unlink(static_cast<uint32_t>(frame));
}

void HeatPolicy::Return(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  Withdraw(frame);
  nodes_[index].postponed = false;
  if (nodes_[index].reason == Reason::kWindow) {
    Append(kWindowList, index, Place::kWindow);
  } else {
    Enter(index);
  }
}

bool HeatPolicy::MayPostpone(FrameId frame) const {
  const Node& node = nodes_[static_cast<uint32_t>(frame)];
  return !node.postponed && node.reason != Reason::kWindow;
}

void HeatPolicy::Postpone(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  nodes_[index].postponed = true;
  Append(kPostponedList, index, Place::kPostponed);
}

std::optional<FrameId> HeatPolicy::TakePostponed() {
  return Empty(kPostponedList) ? std::nullopt
                               : std::optional(Take(nodes_[kPostponedList].next, Reason::kOther));
}

EvictionHistory HeatPolicy::Evicted(FrameId frame) {
  const Node node = nodes_[static_cast<uint32_t>(frame)];
  Forget(frame);
  curve_.Left();
  if (++evictions_ == 0) ++evictions_;  // Zero means a new page.
  return EvictionHistory::Of(evictions_, node.heat, node.reason);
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
  // As many more pages as were evicted meanwhile would have saved it. Pages in use come straight back under
  // any budget.
  const double saved_by_a_page = 1 / (static_cast<double>(absence + 1) + static_cast<double>(capacity_) / 8);
  if (missed) misses_saved_by_a_page_ += saved_by_a_page;
  if (history.reason() == Reason::kAge || history.reason() == Reason::kHeat)
    duel_.OnReturn(history.reason() == Reason::kAge, saved_by_a_page);
  if (missed) CountMiss(node.space, absence < 2 * capacity_);
  const Heat before(history.heat());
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

void HeatPolicy::Unlink(uint32_t index) {
  Node& node = nodes_[index];
  if (node.place == Place::kOutside) return;
  nodes_[node.previous].next = node.next;
  nodes_[node.next].previous = node.previous;
  --counts_[static_cast<size_t>(node.place)];
  --candidates_;
  node.place = Place::kOutside;
}

void HeatPolicy::Append(uint32_t list, uint32_t index, Place place) {
  Node& node = nodes_[index];
  node.place = place;
  node.next = list;
  node.previous = nodes_[list].previous;
  nodes_[node.previous].next = index;
  nodes_[list].previous = index;
  ++counts_[static_cast<size_t>(place)];
  ++candidates_;
}

void HeatPolicy::Enter(uint32_t index) {
  ages_.Add(FrameId{index});
  Append(kEntryList, index, Place::kEntry);
  while (count(Place::kEntry) > entry_limit_) Schedule(nodes_[kEntryList].next);
}

void HeatPolicy::Schedule(uint32_t index) {
  Unlink(index);
  const uint16_t lifetime = nodes_[index].lifetime;
  nodes_[index].due = (hand_ + lifetime) % kBuckets;
  Append(lifetime == 0 ? kNoLifetimeList : static_cast<uint32_t>(nodes_[index].due), index, Place::kWheel);
}

}  // namespace farheap
