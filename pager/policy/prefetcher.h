#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "pager/policy/pointer_arrays.h"
#include "pager/policy/policy.h"
#include "pager/policy/spatial_prefetcher.h"
#include "pager/policy/streams.h"

namespace farheap {

// Fetches along an array of pointers, or ahead of one of the thread's streams, or else the neighbours that
// tend to be used with the missed page. It learns from where the next misses fall.
class Prefetcher final : public PrefetchPolicy {
 public:
  Prefetcher() { SetCapacity(0); }

  void SetCapacity(PageCount budget) override;
  size_t OnMiss(const PageMiss& miss, const IsRemote& remote, std::span<PageNumber> out) override;
  void OnArrival(PageKey key, PageBytes bytes) override { arrays_.OnArrival(key, bytes); }
  void Issued(size_t pages) override;
  void Forget(SpaceId space) override;
  uint64_t pages_used() const override;

 private:
  static constexpr size_t kRecent = 128;

  // How a miss lies to the recent ones, in pages from them to it. Zero where there is none.
  struct Steps {
    int64_t shortest = 0;
    int64_t repeated = 0;  // The same as the step before it.
    bool follows_lone_miss = false;
  };

  // What one thread has missed lately.
  struct Thread {
    uint64_t misses = 0;
    uint64_t missed_at = 0;    // By the misses of all threads.
    uint64_t streamed_in = 0;  // The period in which it last fetched for a stream.
    Streams streams;
    // Two rings that grow up to kRecent. The second has nothing for the misses of streams.
    std::vector<Streams::Position> recent;
    std::vector<std::optional<SpatialPrefetcher::Prediction>> advised;
  };
  using ThreadKey = std::pair<SpaceId, int>;

  template <typename Predicate>
  void ForgetThreads(Predicate predicate);
  void SwitchTo(SpaceId space, int id);
  void ShareRoom();
  // Also tells the neighbourhood which lone misses this one follows.
  Steps CompareWithRecent(Streams::Position at);
  bool StartStream(Streams::Position at, Steps steps);

  std::map<ThreadKey, Thread> threads_;
  ThreadKey thread_key_;
  Thread* thread_ = nullptr;  // Of the last miss.
  SpatialPrefetcher spatial_;
  PointerArrays arrays_;
  size_t budget_pages_ = 0;
  size_t horizon_ = 0;  // How many of the recent misses count.
  uint64_t misses_ = 0;
  // The misses are cut into periods. These count the threads that have fetched for streams.
  uint64_t period_ = 2;
  int64_t streaming_in_this_period_ = 0;
  int64_t streaming_in_last_period_ = 0;
  float chance_ = 0;  // That a page of the last answer is used; zero if that was for a stream.
  double used_ = 0;   // Apart from the present threads' streams.
};

}  // namespace farheap
