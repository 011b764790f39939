#pragma once

#include "pager/core/evict/region_sampler.h"
#include "pager/policy/stall_controller.h"

namespace farheap {

// Chooses the pages that leave on a StallController's orders: by age where hits are seen, and else by
// sampling.
class Reclaimer {
 public:
  explicit Reclaimer(JobState& job) : job_(job), sampler_(job) {}

  // Replaces what is left of the last order.
  void SetOrder(ReclaimOrder order) { order_ = order; }
  bool has_order() const { return order_.pages > 0; }
  // Withdraws the next victim from the policy. If there is none, the order ends.
  std::optional<FrameId> TakeVictim() {
    const std::optional<FrameId> frame = has_order() ? Choose() : std::nullopt;
    order_.pages = frame ? order_.pages - 1 : 0;
    job_.statistics.pages_reclaimed += frame ? 1 : 0;
    return frame;
  }

  void NoteActivity(Duration worked) {
    job_.policy.NoteActivity(worked);
    sampler_.NoteActivity(worked);
  }
  PageCount cold_pages() const { return job_.policy.cold_pages() + sampler_.cold_pages(); }
  void Forget(SpaceId space) { sampler_.Forget(space); }

 private:
  std::optional<FrameId> Choose() {
    using enum ReclaimOrder::Kind;
    ReplacementPolicy& policy = job_.policy;
    if (order_.kind != kCold || policy.cold_pages() > 0) {
      if (const std::optional<FrameId> oldest = policy.TakeOldest()) return oldest;
    }
    if (order_.kind == kAny) return policy.TakeVictim();
    if (const std::optional<FrameId> frame = sampler_.TakeVictim(order_.kind == kCold)) return frame;
    // Cold pages may still lie scattered among hot ones, unless looks have shown that all are in use.
    const bool mostly_unseen = policy.seen_pages() < PageCount(policy.candidates() / 2);
    return order_.kind == kTrial && sampler_.exhausted() && mostly_unseen ? policy.TakeVictim()
                                                                          : std::nullopt;
  }

  JobState& job_;
  RegionSampler sampler_;
  ReclaimOrder order_;
};

}  // namespace farheap
