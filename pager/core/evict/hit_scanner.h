#pragma once

#include "pager/core/state/job_state.h"

namespace farheap {

// Goes over the job's resident pages again and again, a slice at a time, and tells the policy which are in
// use. It leaves out pages that a fork shares, because a look at one process says nothing of the others.
class HitScanner {
 public:
  explicit HitScanner(JobState& job) : job_(job) {}

  // Starts the first round no earlier than `time`, once the job has more than `fewest` pages.
  void Start(HitPort& port, Time time, PageCount fewest);
  // Asks about the next slice, if it is time for that.
  void Run();
  // The answer to the last question. It is empty if there is none.
  void OnHits(std::span<const PageUse> uses);
  Time Deadline() const;
  void Forget(SpaceId space);

 private:
  bool WorthScanning() const;
  uint64_t EvictedForRoom() const;
  AddressSpace* NextSpace();
  // Moves on over a bounded part of the space. Returns the slice that it finds there, if any.
  PageRange NextSlice(const AddressSpace& space);
  void EndRound();

  JobState& job_;
  HitPort* port_ = nullptr;
  PageCount fewest_;
  Time rested_at_;
  Time next_round_at_;  // Time() during a round.
  PageKey next_;
  std::optional<PageKey> asked_;
  Time round_began_at_;
  Duration between_rounds_{};
  uint64_t rounds_ = 0;
  uint64_t evicted_before_round_ = 0;
  bool saw_use_ = false;  // In this round.
};

}  // namespace farheap
