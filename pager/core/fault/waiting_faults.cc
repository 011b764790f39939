#include "pager/core/fault/waiting_faults.h"

#include <algorithm>
#include <ranges>

namespace farheap {

template <typename Visit>
bool WaitingFaults::Any(Visit visit) const {
  return std::ranges::any_of(round_, visit) || std::ranges::any_of(for_next_round_, visit) ||
         std::ranges::any_of(for_retry_, visit) || std::ranges::any_of(for_page_ | std::views::values, visit);
}

void WaitingFaults::TakeForPages(SpaceId space, PageRange pages, std::vector<Fault>& faults) {
  for (auto at = for_page_.lower_bound({space, pages.begin});
       at != for_page_.end() && at->first < PageKey{space, pages.end}; at = for_page_.erase(at))
    faults.push_back(at->second);
}

Fault WaitingFaults::TakeForRoom() {
  if (round_.empty()) {
    round_.swap(for_next_round_);
    std::ranges::sort(round_, std::greater(), &Fault::key);
  }
  const Fault fault = round_.back();
  round_.pop_back();
  return fault;
}

// A thread whose fault has not been read may lie in a range too. It then just faults again.
void WaitingFaults::Wake() {
  if (to_wake_.empty()) return;
  std::ranges::sort(to_wake_);
  ends_range_.assign(to_wake_.size(), false);
  const auto end_range_below = [&](PageKey key) {
    if (key <= to_wake_.front() || key >= to_wake_.back()) return;
    ends_range_[static_cast<size_t>(std::ranges::lower_bound(to_wake_, key) - to_wake_.begin()) - 1] = true;
  };
  if (to_wake_.size() > 1) {
    Any([&](const Fault& fault) {
      end_range_below(fault.key);
      return false;
    });
  }
  for (size_t first = 0, last = 0; first < to_wake_.size(); first = ++last) {
    const AddressSpace& space = *job_.spaces.Find(to_wake_[first].space);
    end_range_below({space.id(), space.signal_pages().begin});
    while (last + 1 < to_wake_.size() && !ends_range_[last] && to_wake_[last + 1].space == space.id()) ++last;
    if (to_wake_[last] != to_wake_[first]) job_.Count(RareBranch::kWokenTogether);
    space.memory().Wake({to_wake_[first].page, to_wake_[last].page + 1});
  }
  to_wake_.clear();
}

bool WaitingFaults::WaitsSince(SpaceId space, Time time) const {
  return Any([&](const Fault& fault) { return fault.key.space == space && fault.since <= time; });
}

void WaitingFaults::Forget(SpaceId space) {
  const auto own = [&](const Fault& fault) { return fault.key.space == space; };
  std::erase_if(for_page_, [&](const auto& each) { return own(each.second); });
  for (std::vector<Fault>* faults : {&round_, &for_next_round_, &for_retry_}) std::erase_if(*faults, own);
  std::erase_if(to_wake_, [&](PageKey key) { return key.space == space; });
}

}  // namespace farheap
