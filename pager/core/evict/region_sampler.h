#pragma once

#include <array>
#include <deque>

#include "pager/core/state/job_state.h"

namespace farheap {

// Finds cold memory where no hits are seen. It evicts one page of each region, and more of the region only
// while none of those comes back. A region that is in use then costs one miss.
class RegionSampler {
 public:
  explicit RegionSampler(JobState& job) : job_(job) {}

  // A sample proves something only by staying away while its job works.
  void NoteActivity(Duration worked);
  // Takes the next page of a region whose samples have stayed away. Without `only_cold` it may also be a new
  // sample.
  std::optional<FrameId> TakeVictim(bool only_cold);
  // How many pages TakeVictim can give with `only_cold`.
  PageCount cold_pages() const;
  // Every region has been tried lately.
  bool exhausted() const;
  void Forget(SpaceId space);

 private:
  // Each step takes the pages of a region that are this far apart. The first is the size of a region.
  static constexpr std::array<uint64_t, 4> kStrides = {64, 16, 4, 1};
  // The steps before this one are trials.
  static constexpr size_t kFirstColdStep = 2;

  struct Region {
    PageKey first;
    size_t step = 0;  // The next.
    Duration ready_at{};
  };

  bool SamplesAreAway(const Region& region) const;
  std::optional<FrameId> Candidate(PageKey key) const;
  // Chooses the pages of the region's next step.
  void Advance(Region region);
  bool AdvanceReadyRegion(bool only_cold);
  PageCount PagesOfJob() const;
  Duration next_round_at() const;
  bool StartRegion();

  JobState& job_;
  Duration worked_{};
  std::deque<Region> waiting_;
  std::array<std::deque<Region>, kStrides.size()> ready_;  // By step.
  std::deque<PageKey> chosen_;
  bool chose_samples_ = false;
  PageKey next_;  // Where the next new region is sought.
  uint64_t rounds_ = 0;
  std::optional<Duration> round_ended_at_;
  PageCount pages_before_round_;
  uint64_t regions_started_ = 0;  // Both in the latest round.
  uint64_t regions_emptied_ = 0;
};

}  // namespace farheap
