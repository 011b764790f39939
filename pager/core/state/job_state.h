#pragma once

#include "pager/core/state/page_states.h"

namespace farheap {

// What every part of the core works on.
struct JobState {
  JobState(Store& store, ReplacementPolicy& policy, JobPort& port, Statistics& statistics)
      : store(store),
        policy(policy),
        port(port),
        statistics(statistics),
        budget(statistics),
        pages(budget, policy, store, statistics) {}

  // Nobody can have this page, so the job has to be stopped.
  void NeedLostPage(const AddressSpace& space, PageNumber number);

  // Counts the pages again, and checks the budget, the policy and the store against them. `references` has
  // the store's count for each slot, less those that are not held by pages.
  void CheckInvariants(std::vector<uint32_t> references) const;

  Store& store;
  ReplacementPolicy& policy;
  JobPort& port;
  Statistics& statistics;
  Budget budget;
  PageStates pages;
  AddressSpaces spaces;
  Time now;  // As the event loop last said.
  std::optional<Error> failure;
};

}  // namespace farheap
