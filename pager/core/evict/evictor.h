#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "pager/core/evict/order_gate.h"
#include "pager/core/evict/reclaimer.h"

namespace farheap {

// Chooses the pages that leave, ahead of demand, so that the budget keeps its headroom.
class Evictor {
 public:
  Evictor(JobState& job, bool can_move)
      : job_(job),
        can_move_(can_move),
        pending_(job, retries_, drops_),
        gate_(job, pending_),
        reclaimer_(job) {}

  PendingEvictions& pending() { return pending_; }
  Reclaimer& reclaimer() { return reclaimer_; }

  // Collects what has left and orders more out. `spinning` says that the pager keeps a core to itself. True
  // if anything happened.
  bool Run(bool spinning);
  // When Run next has work even if nothing else happens.
  Time Deadline() const;
  // Whether a fault that finds no room should wait for some. It never waits for what cannot leave.
  bool RoomIsComing() const;

  // Sends the pages out now, whatever the budget.
  void PageOut(AddressSpace& space, PageRange pages);
  // Makes the unevictable pages of a range candidates again.
  void RetryRange(AddressSpace& space, PageRange pages);

  // Keeps a range local in every space while `writer` writes to it in one of them. A pid would not say which,
  // since it may be a thread's or another namespace's.
  void HoldLocal(SpaceId writer, PageRange pages) { holds_.push_back({writer, pages}); }
  void ReleaseHold(SpaceId writer, PageRange pages);
  void Forget(SpaceId space);

 private:
  struct Hold {
    SpaceId writer;
    PageRange pages;

    bool operator==(const Hold&) const = default;
  };

  void ReviewRemoteRoom();
  bool Collect(bool spinning);
  bool CanOrderBatch() const;
  void ChooseVictims();
  // Adds the cost of the latest misses to `orders_owed_`.
  void NoteMisses();
  // Gives a victim back to the policy, if others should make room first. True if it did.
  bool Spare(FrameId frame);
  // Adds the frame's page in each process to the victims, unless one of them cannot leave now.
  void Consider(FrameId frame);
  // Considers up to `most` pages that adjoin the victim, and returns how many.
  size_t ConsiderNeighbours(FrameId victim, size_t most);
  void FindHolders(FrameId frame);
  bool CanLeave(AddressSpace& space, PageNumber number);
  bool OrderVictims();
  // For the victims of one space, in order.
  void OrderPages(AddressSpace& space, std::span<const PageKey> pages);
  void MergeTables();
  // Whether the page has to be write-protected before its order.
  bool NeedsProtection(AddressSpace& space, PageNumber number) const;
  // `registered` says that the run is known to lie in a registered mapping.
  void OrderRun(AddressSpace& space, PageRange run, bool registered);

  JobState& job_;
  const bool can_move_;
  RetryQueue retries_;
  DropEviction drops_;
  PendingEvictions pending_;
  OrderGate gate_;
  Reclaimer reclaimer_;
  std::vector<FrameId> retried_;
  std::vector<AddressSpace*> holders_;
  std::vector<PageKey> victims_;
  std::deque<PageNumber> to_merge_;  // Where evictions have given many tables their own copy of one leaf.
  std::vector<Hold> holds_;
  Time review_room_at_;
  size_t paging_out_ = 0;
  int64_t orders_owed_ = 0;  // To the frames that the policy has postponed.
  uint64_t misses_counted_ = 0;
  bool store_full_ = false;
  bool trusts_protection_ = true;
  bool progressed_ = false;
};

}  // namespace farheap
