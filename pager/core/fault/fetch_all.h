#pragma once

#include "pager/core/evict/pending_evictions.h"
#include "pager/core/fault/read_ahead.h"

namespace farheap {

// Brings home every page of the job, while JobState::all_local keeps pages from leaving.
class FetchAll {
 public:
  FetchAll(JobState& job, PendingEvictions& evictions, ReadAhead& read_ahead)
      : job_(job), evictions_(evictions), read_ahead_(read_ahead) {}

  // Starts some fetches. True if it started any, or got on otherwise.
  bool Run();
  // Has Run look at every page again.
  void Restart() {
    done_ = false;
    next_ = {};
  }
  bool done() const { return done_; }
  // How many pages are not home. One that several processes share counts for each.
  PageCount CountAway() const;

 private:
  JobState& job_;
  PendingEvictions& evictions_;
  ReadAhead& read_ahead_;
  PageKey next_;
  bool done_ = false;
};

}  // namespace farheap
