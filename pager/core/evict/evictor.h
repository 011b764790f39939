#pragma once

#include <optional>
#include <vector>

#include "pager/core/evict/pending_evictions.h"

namespace farheap {

// Chooses the pages that leave, ahead of demand, so that the budget keeps its headroom.
class Evictor {
 public:
  Evictor(AddressSpaces& spaces, PageStates& states, PendingEvictions& orders, RetryQueue& parking,
          Store& store, bool can_move, const Time& now);

  // Collects what has left and orders more out. True if anything happened. Where a small write costs
  // no more for each page than a large one, `piecemeal` fits the storing into the gaps between faults.
  bool Run(bool piecemeal);
  // When Run next has work even if nothing else happens.
  std::optional<Time> Deadline() const;
  // Whether a fault that finds no room should wait for some. It never waits for what cannot leave.
  bool RoomIsComing() const;

  // Sends the pages out now, whatever the budget.
  void PageOut(AddressSpace& space, PageRange pages);
  // Gives the parked pages of a range another turn.
  void RetryRange(AddressSpace& space, PageRange pages);

  // Keeps a range local in every space while `writer` writes to it in one of them. A pid would not say which,
  // since it may be a thread's or another namespace's.
  void HoldLocal(SpaceId writer, PageRange pages) { shields_.push_back({writer, pages}); }
  void ReleaseHold(SpaceId writer, PageRange pages);
  // False while some page of the range is still on its way out.
  bool RecallEverywhere(PageRange pages);
  void Forget(SpaceId space);

 private:
  struct Shielded {
    SpaceId writer;
    PageRange pages;
  };

  bool Collect(bool piecemeal);
  bool CountInheritedPages();
  bool CanOrderBatch() const;
  bool ChooseVictims();
  void OrderVictims();
  void OrderRun(AddressSpace& space, PageRange run);
  bool MustStay(const AddressSpace& space, PageNumber number, const Page& page) const;

  AddressSpaces& spaces_;
  PageStates& states_;
  PendingEvictions& evictions_;
  RetryQueue& retry_queue_;
  Store& store_;
  bool can_move_;
  const Time& now_;
  std::vector<PageKey> victims_;
  std::vector<Shielded> shields_;
  size_t expelled_ = 0;
  bool store_full_ = false;
};

}  // namespace farheap
