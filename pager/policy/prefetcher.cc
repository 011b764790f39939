#include "pager/policy/prefetcher.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "pager/policy/heat.h"

namespace farheap {
namespace {

// The threads that have not missed for longest are forgotten, beyond one for so many pages of the budget.
constexpr size_t kPagesForAThread = 8;
constexpr size_t kLeastThreads = 64;
constexpr size_t kMostThreads = 4096;
// A thread shares in the room for streams in the period in which it uses that, and in the next.
constexpr uint64_t kMissesInAPeriod = 256;
constexpr size_t kLongestWalkWindow = 128;
// A repeated step is sought among this many of the nearby misses. More would find it by chance.
constexpr size_t kMaxNearby = 12;

// Neighbours are learnt for all spaces together. Those whose ids agree in the low bits share positions, which
// at worst wastes a prefetch.
Streams::Position PositionOf(PageKey key) {
  const uint64_t space = static_cast<uint16_t>(key.space);
  return static_cast<Streams::Position>((space << (kPageNumberBits + 2)) + Index(key.page));
}

size_t WritePages(PageNumber fault, Streams::Window advice, std::span<PageNumber> out) {
  size_t count = 0;
  for (int64_t step = advice.first; step <= advice.last && count < out.size(); ++step) {
    const int64_t page = static_cast<int64_t>(fault) + step * advice.stride;
    if (page >= 0) out[count++] = static_cast<PageNumber>(page);
  }
  return count;
}

size_t WriteNeighbours(PageNumber fault, SpatialPrefetcher::Offsets offsets, std::span<PageNumber> out) {
  if (offsets == 0 || Index(fault) < SpatialPrefetcher::kReach) return 0;
  // Those that adjoin the fault come first, so that they are read with it.
  size_t count = 0;
  for (const bool adjoining : {true, false}) {
    for (const int64_t direction : {1, -1}) {
      for (int64_t offset = direction; std::abs(offset) <= SpatialPrefetcher::kReach && count < out.size();
           offset += direction) {
        const bool wanted = (offsets & SpatialPrefetcher::Bit(offset)) != 0;
        if (!wanted && adjoining) break;
        if (wanted) out[count++] = fault + PageCount(offset);
        offsets &= ~SpatialPrefetcher::Bit(offset);
      }
    }
  }
  return count;
}

}  // namespace

void Prefetcher::SetCapacity(PageCount budget) {
  budget_pages_ = budget.value();
  // In a small heap, misses fall near each other by chance unless they are close in time too.
  horizon_ = std::clamp<size_t>(budget_pages_ / 192, 16, kRecent);
  spatial_.SetCapacity(budget_pages_);
  arrays_.SetLongestWindow(std::min(ShortestLifetime(budget_pages_) / 4, kLongestWalkWindow));
  if (thread_ != nullptr) ShareRoom();
}

void Prefetcher::ShareRoom() {
  const int64_t others = std::max(streaming_in_this_period_ - (thread_->streamed_in == period_ ? 1 : 0),
                                  streaming_in_last_period_ - (thread_->streamed_in + 1 >= period_ ? 1 : 0));
  const size_t max_window = std::clamp<size_t>(budget_pages_ / 16, 4, kMaxPages - 1);
  // A fetched page must not leave again before its stream gets to it.
  const auto room = static_cast<int64_t>(ShortestLifetime(budget_pages_) * 7 / 8);
  thread_->streams.SetLimits(static_cast<int64_t>(max_window), room / (others + 1), horizon_);
}

template <typename Predicate>
void Prefetcher::ForgetThreads(Predicate predicate) {
  thread_ = nullptr;
  std::erase_if(threads_, [&](const auto& each) {
    if (!predicate(each.first, each.second)) return false;
    used_ += static_cast<double>(each.second.streams.pages_used());
    return true;
  });
}

void Prefetcher::SwitchTo(SpaceId space, int id) {
  const bool new_period = misses_ % kMissesInAPeriod == 0;
  if (new_period) {
    ++period_;
    streaming_in_last_period_ = std::exchange(streaming_in_this_period_, 0);
  }
  if (std::exchange(thread_key_, {space, id}) == ThreadKey{space, id} && thread_ != nullptr && !new_period)
    return;
  if (threads_.size() > std::clamp(budget_pages_ / kPagesForAThread, kLeastThreads, kMostThreads)) {
    std::vector<uint64_t> times;
    for (const auto& [key, thread] : threads_) times.push_back(thread.missed_at);
    const auto oldest_kept = times.begin() + std::ssize(times) / 4;
    std::ranges::nth_element(times, oldest_kept);
    ForgetThreads([&](ThreadKey, const Thread& thread) { return thread.missed_at < *oldest_kept; });
  }
  thread_ = &threads_[thread_key_];
  ShareRoom();
}

size_t Prefetcher::OnMiss(const PageMiss& miss, const IsRemote& remote, std::span<PageNumber> out) {
  const PageKey key = miss.key;
  SwitchTo(key.space, miss.thread);
  thread_->missed_at = ++misses_;
  chance_ = kTuning.nearly_certain;
  if (const size_t count = arrays_.OnMiss(miss, remote, out); count > 0) return count;

  chance_ = 0;
  Streams& streams = thread_->streams;
  const Streams::Position at = PositionOf(key);
  bool in_stream = streams.Continue(at, miss.late, thread_->misses);
  if (miss.late) return in_stream ? WritePages(key.page, streams.Advise(), out) : 0;

  const Steps steps = CompareWithRecent(at);
  in_stream = in_stream || StartStream(at, steps);
  const size_t index = thread_->misses++ % kRecent;
  if (index == thread_->recent.size()) {
    thread_->recent.emplace_back();
    thread_->advised.emplace_back();
  }
  thread_->recent[index] = at;
  thread_->advised[index].reset();
  if (const Streams::Window ahead = in_stream ? streams.Advise() : Streams::Window{}; ahead.streaming) {
    return WritePages(key.page, ahead, out);
  }
  // Only the first miss of a group asks, or the others would spoil what is being watched.
  const SpatialPrefetcher::Prediction around =
      steps.follows_lone_miss ? SpatialPrefetcher::Prediction{} : spatial_.Advise(at);
  thread_->advised[index] = around;
  chance_ = around.chance;
  return WriteNeighbours(key.page, around.fetch, out);
}

void Prefetcher::Issued(size_t pages) {
  if (chance_ > 0) {
    used_ += static_cast<double>(pages) * chance_;
  } else {
    thread_->streams.Issued(pages);
    if (std::exchange(thread_->streamed_in, period_) != period_) ++streaming_in_this_period_;
  }
}

void Prefetcher::Forget(SpaceId space) {
  ForgetThreads([&](ThreadKey key, const Thread&) { return key.first == space; });
}

uint64_t Prefetcher::pages_used() const {
  auto used = static_cast<uint64_t>(used_);
  for (const auto& [key, thread] : threads_) used += thread.streams.pages_used();
  return used;
}

Prefetcher::Steps Prefetcher::CompareWithRecent(Streams::Position at) {
  std::array<int64_t, kMaxNearby> nearby{};
  size_t count = 0;
  Steps steps;
  for (size_t age = 0; age < std::min(horizon_, thread_->recent.size()); ++age) {
    const size_t index = (thread_->misses - 1 - age) % kRecent;
    const int64_t step = at - thread_->recent[index];
    if (std::abs(step) > 2 * kTuning.max_stride || step == 0) continue;
    if (std::abs(step) <= SpatialPrefetcher::kReach && thread_->advised[index] &&
        age < kTuning.used_together) {
      spatial_.Followed(thread_->recent[index], *thread_->advised[index], step);
      steps.follows_lone_miss = true;
    }
    if (steps.shortest == 0 || std::abs(step) < std::abs(steps.shortest)) steps.shortest = step;
    if (count == nearby.size()) continue;
    if (steps.repeated == 0 && step % 2 == 0 &&
        std::count(nearby.begin(), nearby.begin() + count, step / 2) > 0) {
      steps.repeated = step / 2;
    }
    nearby[count++] = step;
  }
  return steps;
}

bool Prefetcher::StartStream(Streams::Position at, Steps steps) {
  const bool repeated = steps.repeated != 0 && std::abs(steps.shortest) > Streams::kDenseStride;
  if (!repeated && (steps.shortest == 0 || std::abs(steps.shortest) > Streams::kMaxGap)) return false;
  thread_->streams.Start(at, repeated ? steps.repeated : steps.shortest, repeated, thread_->misses);
  return true;
}

}  // namespace farheap
