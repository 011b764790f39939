#include "pager/policy/age_order.h"

#include <bit>
#include <ranges>
#include <utility>

#include "pager/policy/tuning.h"

namespace farheap {
namespace {

constexpr Duration kAgeUnit = std::chrono::milliseconds(100);

}  // namespace

bool AgeOrder::OnLook(FrameId frame, bool used) {
  if (nodes_.empty()) nodes_ = {{kUnusedList, kUnusedList}, {kRecentList, kRecentList}};
  const uint32_t index = Grow(frame);
  Node& node = nodes_[index];
  const auto now = static_cast<uint32_t>(worked_ / kAgeUnit);
  const bool first = !node.seen;
  node.seen = true;
  node.ever_used = used || (!first && node.ever_used);
  if (first || used) node.used_at = now;
  if (first) {
    seen_ += 1;
  } else {
    AgeClass& age = classes_[std::bit_width(node.unused_looks)];
    ++age.looks;
    age.hits += used ? 1 : 0;
  }
  if (used) {
    if (!first || !node.listed) Append(kRecentList, index);
    return !first;
  }
  if (node.unused_looks == 0) Append(kUnusedList, index);
  if (node.unused_looks < UINT16_MAX) ++node.unused_looks;
  if (!node.cold && now - node.used_at >= kTuning.cold_after / kAgeUnit) {
    node.cold = true;
    cold_ += 1;
  }
  return false;
}

uint32_t AgeOrder::Grow(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (index >= nodes_.size()) nodes_.resize(index + 1);
  return index;
}

std::optional<FrameId> AgeOrder::First(uint32_t list) const {
  return nodes_.empty() || nodes_[list].next == list ? std::nullopt
                                                     : std::optional(FrameId{nodes_[list].next});
}

void AgeOrder::Append(uint32_t list, uint32_t index) {
  Unlink(index);
  Node& node = nodes_[index];
  node.listed = true;
  node.next = list;
  node.previous = std::exchange(nodes_[list].previous, index);
  nodes_[node.previous].next = index;
}

void AgeOrder::Unlink(uint32_t index) {
  Node& node = nodes_[index];
  if (!node.listed) return;
  nodes_[node.previous].next = node.next;
  nodes_[node.next].previous = node.previous;
  if (node.cold) cold_ -= 1;
  node.listed = node.cold = false;
  node.unused_looks = 0;
}

void AgeOrder::Remove(FrameId frame) {
  const auto index = static_cast<uint32_t>(frame);
  if (index >= nodes_.size()) return;
  Unlink(index);
  if (nodes_[index].seen) seen_ -= 1;
  nodes_[index].seen = false;
}

// A smaller budget would have done without the oldest frames, and each hit on those would have been a miss.
// One look shows many uses of a page as one. So nothing is said of budgets that would take the youngest.
MissCurve::SmallerPoints AgeOrder::EstimateSmaller(PageCount resident, uint64_t misses) const {
  double all_looks = 0;
  for (const AgeClass& age : classes_) all_looks += static_cast<double>(age.looks);
  MissCurve::SmallerPoints points{};
  for (size_t tenths_less = 1; tenths_less <= points.size() && all_looks > 0; ++tenths_less) {
    double looks_left = all_looks * static_cast<double>(tenths_less) / 10;
    double hits = 0;
    for (const AgeClass& age : classes_ | std::views::drop(1) | std::views::reverse) {
      const double taken = std::min(looks_left, static_cast<double>(age.looks));
      if (taken > 0) hits += static_cast<double>(age.hits) * taken / static_cast<double>(age.looks);
      looks_left -= taken;
    }
    if (looks_left > 0) break;
    points[tenths_less - 1] = {resident.value() * (10 - tenths_less) / 10,
                               misses + static_cast<uint64_t>(hits)};
  }
  return points;
}

}  // namespace farheap
