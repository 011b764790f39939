#pragma once

#include <map>
#include <set>

#include "pager/core/state/job_state.h"

namespace farheap {

enum class Pass : uint8_t {
  kNone,
  kScan,      // A thread streams through memory that its job has long done without.
  kSnapshot,  // A forked child reads its parent's memory.
};

// Tells the misses of one pass over cold memory from those of the job's usual work. The pages of a pass go
// into the policy's window, so that they push nothing else out.
class Passes {
 public:
  explicit Passes(JobState& job) : job_(job) {}

  // Scans that take more than this share of the time are the job's usual work.
  void SetMostStalled(double share) {
    rest_after_scan_ = static_cast<Duration::rep>(std::clamp(1 / share, 20.0, 1e4));
  }
  void OnFork(const AddressSpace& parent, const AddressSpace& child);
  // `ahead` is how many more pages are fetched with the missed one, and `streams` whether they continue a
  // stream.
  Pass OnMiss(const AddressSpace& space, const Page& page, bool write, PageCount ahead, bool streams);
  // The process has got its own copies of pages that it shared. Only a snapshot may still need the old ones.
  void OnCopied(const AddressSpace& space, PageRange pages);
  // Closes the window when the passes are over.
  void Run();
  void Forget(SpaceId space);

 private:
  // A child that may be taking a snapshot. If it proves to be a worker, it is forgotten.
  struct Child {
    SpaceId parent;
    Time missed_at;
    PageCount allowance;  // How many more pages it may fetch again.
    bool has_missed = false;
  };

  bool TakesSnapshot(SpaceId space, const Page& page, PageCount pages);
  bool Scans(const Page& page);
  void NoteOrdinaryPages(PageCount pages);

  JobState& job_;
  std::map<SpaceId, Child> children_;
  std::set<SpaceId> parents_of_workers_;
  // A scan is a new one if the job has rested this many times as long as the last one took.
  Duration::rep rest_after_scan_ = 20;
  Time window_closes_at_ = Time::max();
  Time fetches_paid_at_;  // When the job would be through with its ordinary fetches, at a calm rate.
  Time calm_from_;
  Time scan_began_at_;
  Time scanned_at_;
  PageCount streamed_;  // Recent pages of streams, less the misses outside them.
  uint64_t first_touches_ = 0;
  uint32_t evictions_before_scan_ = 0;
};

}  // namespace farheap
