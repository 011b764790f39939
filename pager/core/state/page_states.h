#pragma once

#include "client/store.h"
#include "pager/core/state/address_space.h"
#include "pager/core/statistics.h"
#include "pager/policy/eviction_policy.h"
#include "pager/policy/headroom.h"

namespace farheap {

// Keeps the budget, the policy's frames and the store's references in step with the pages' states.
class PageStates {
 public:
  PageStates(Store& store, Statistics& statistics);

  void SetBudget(uint64_t bytes);
  size_t budget() const { return budget_; }
  size_t headroom() const { return headroom_.Pages(budget_); }
  void NoteDemand(size_t pages) { headroom_.NoteDemand(pages); }
  // How many more pages may come in now.
  size_t free_pages() const { return limit() > used() ? limit() - used() : 0; }
  // How many of those may go to pages that nobody has asked for yet.
  size_t spare_pages() const { return free_pages() > kKeptForFaults ? free_pages() - kKeptForFaults : 0; }
  // How many more must be told to leave to restore the headroom.
  size_t Shortfall() const;
  size_t resident() const { return resident_; }
  size_t incoming() const { return incoming_; }
  size_t leaving() const { return leaving_; }
  size_t unevictable() const { return unevictable_; }
  EvictionPolicy& policy() { return policy_; }

  // Room for pages that are being fetched.
  void Reserve(size_t pages) { incoming_ += pages; }
  void Unreserve(size_t pages) { incoming_ -= pages; }

  // Each of these is one change of state.
  void Admit(AddressSpace& space, PageNumber number, Page& page, Admission admission);
  void StartLeaving(Page& page);
  void Stay(Page& page);   // Its frame stays out of the policy's order.
  void Leave(Page& page);  // Untouched if it has no slot.
  void Uncount(AddressSpace& space, Page& page);
  void Discard(AddressSpace& space, Page& page);
  void Lose(AddressSpace& space, Page& page);

  void MarkDirty(Page& page);
  void SetUnevictable(Page& page, bool unevictable);
  // Puts a local page whose frame is out of the policy's order back in.
  void Requeue(Page& page);

 private:
  static constexpr size_t kKeptForFaults = 16;

  size_t used() const { return resident_ + incoming_; }
  // Pages that cannot leave squeeze the others only so far.
  size_t limit() const { return std::max(budget_, unevictable_ + budget_ / 4); }
  void SetResident(size_t pages);
  void FreeFrame(Page& page);

  Store& store_;
  Statistics& statistics_;
  size_t budget_;
  EvictionPolicy policy_;
  Headroom headroom_;
  size_t resident_ = 0;
  size_t incoming_ = 0;
  size_t leaving_ = 0;
  size_t unevictable_ = 0;
};

}  // namespace farheap
