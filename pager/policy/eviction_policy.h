#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "pager/policy/heat.h"
#include "pager/policy/miss_curve.h"
#include "pager/policy/page_key.h"

namespace farheap {

// A resident page.
enum class FrameId : uint32_t {};

// What the policy knows of a far page. The pager keeps it; it is zero for a new page.
struct EvictionHistory {
  uint32_t left_at = 0;
  uint16_t heat = 0;
};

enum class Admission : uint8_t {
  kFirstTouch,
  kMiss,
  kPrefetch,
  kCold,  // Should leave first.
};

// Decides which resident page leaves next, from misses alone: the pager never sees a hit.
//
// Every page first passes through a short queue, so that it is there for the access that brought it. It then
// waits on a timing wheel for the stay that its heat earns. The wheel turns only as victims are needed, so
// stays are relative to each other and fit any budget.
class EvictionPolicy {
 public:
  explicit EvictionPolicy(size_t capacity_pages);
  void SetCapacity(size_t capacity_pages);

  // May go far past the capacity.
  FrameId Admit(PageKey key, Admission admission, EvictionHistory history);
  // A first write to a clean page was seen.
  void Touch(FrameId frame);
  // Sends the page out first, if it is in the order.
  void Demote(FrameId frame);

  // The victim leaves the order; its frame stays valid.
  std::optional<FrameId> TakeVictim();
  // Takes the frame out of the order, if it is in it.
  void Withdraw(FrameId frame);
  // A taken or withdrawn frame rejoins the order, at the safe end.
  void Return(FrameId frame);
  // Frees a taken frame.
  EvictionHistory Evicted(FrameId frame);
  // Frees a frame in any state.
  void Forget(FrameId frame);

  PageKey key(FrameId frame) const {
    const Node& node = nodes_[static_cast<uint32_t>(frame)];
    return {node.space, node.page};
  }
  void Rekey(FrameId frame, PageKey key);
  // Frames in the order.
  size_t candidates() const { return candidates_; }
  // The misses that the run so far would have had under the present budget and larger ones.
  MissCurve::Points miss_curve() const { return curve_.Estimate(capacity_); }

 private:
  enum class Place : uint8_t { kOutside, kEntry, kWheel };

  // A frame, or the head of a circular list of frames.
  struct Node {
    PageNumber page : 56 = 0;
    Place place : 8 = Place::kOutside;
    SpaceId space{};
    uint32_t previous = 0;
    uint32_t next = 0;
    uint16_t heat = 0;
    uint16_t lifetime = 0;  // In ticks of the wheel.
  };
  static_assert(sizeof(Node) == 24);

  void Reheat(Node& node, bool missed, EvictionHistory history);
  uint32_t Allocate();
  void Append(uint32_t list, uint32_t index, Place place);
  void Enter(uint32_t index);
  bool Empty(uint32_t list) const { return nodes_[list].next == list; }

  std::vector<Node> nodes_;
  uint32_t free_ = 0;  // The first of a chain of unused nodes, or zero.
  uint32_t hand_ = 0;
  size_t capacity_ = 0;
  size_t candidates_ = 0;
  size_t entering_ = 0;
  size_t entry_limit_ = 0;
  uint32_t evictions_ = 0;  // Wraps.
  uint64_t returns_ = 0;
  Heat run_heat_;
  MissCurve curve_;
};

}  // namespace farheap
