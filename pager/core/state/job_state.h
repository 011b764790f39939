#pragma once

#include "common/base/workers.h"
#include "pager/core/state/awaited_pages.h"
#include "pager/core/state/page_states.h"
#include "pager/core/state/rare_branch.h"

namespace farheap {

// What every part of the core works on.
struct JobState {
  JobState(Store& store, ReplacementPolicy& policy, JobPort& port, Workers& workers, Statistics& statistics,
           KernelTraits kernel)
      : kernel(kernel),
        store(store),
        policy(policy),
        port(port),
        workers(workers),
        statistics(statistics),
        budget(statistics),
        frames(budget, policy),
        pages(frames, policy, store, statistics),
        spaces(pages) {}

  // Whether the page is resident, and known to share its frame with no other process.
  bool HasOwnFrame(const AddressSpace& space, PageNumber number) const;
  // Nobody can have this page, so the job has to be stopped.
  void NeedLostPage(const AddressSpace& space, PageNumber number);
  void Count(RareBranch branch) { ++rare_branches.at(static_cast<size_t>(branch)); }

  // Counts the pages again, and checks the budget, the policy and the store against them. `references` has
  // the store's count for each slot, less those that are not held by pages.
  void CheckInvariants(std::vector<uint32_t> references) const;

  const KernelTraits kernel;
  Store& store;
  ReplacementPolicy& policy;
  JobPort& port;
  Workers& workers;
  Statistics& statistics;
  Budget budget;
  Frames frames;
  PageStates pages;
  AddressSpaces spaces;
  AwaitedPages awaited;
  bool all_local = false;  // Every page is to come home, and none is to leave.
  // Until then, pages that were found are not charged, so that looks can show which of them are in use.
  Time charge_from;
  // Nor until then, when all the processes that may share them have joined the job.
  Time attached_at;
  Time now;  // As the event loop last said.
  std::optional<Error> failure;
  std::array<uint64_t, kRareBranchNames.size()> rare_branches{};

 private:
  void CheckFrames(std::span<const uint32_t> entries) const;
};

}  // namespace farheap
