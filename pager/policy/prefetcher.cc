#include "pager/policy/prefetcher.h"

#include <algorithm>
#include <cstdlib>

#include "pager/policy/heat.h"

namespace farheap {
namespace {

// Beyond this many, the thread that has not missed for longest is forgotten.
constexpr size_t kMaxThreads = 64;
// A thread shares in the room for streams for this many misses after it last used it.
constexpr uint64_t kStreamingMisses = 256;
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
  arrays_.SetLongestWindow(std::min(ShortestLifetime(budget_pages_) / 4, kMaxPages / 2));
  if (thread_ != nullptr) ShareRoom();
}

void Prefetcher::ShareRoom() {
  const auto others = std::ranges::count_if(threads_, [&](const auto& thread) {
    return thread.get() != thread_ && thread->streamed_at != 0 &&
           misses_ - thread->streamed_at < kStreamingMisses;
  });
  const size_t max_window = std::clamp<size_t>(budget_pages_ / 16, 4, kMaxPages - 1);
  // A fetched page must not leave again before its stream gets to it.
  const auto room = static_cast<int64_t>(ShortestLifetime(budget_pages_) * 7 / 8);
  thread_->streams.SetLimits(static_cast<int64_t>(max_window), room / (others + 1), horizon_);
}

void Prefetcher::SwitchTo(SpaceId space, int id) {
  const auto is_it = [&](const Thread* thread) { return thread->space == space && thread->id == id; };
  if (thread_ != nullptr && is_it(thread_) && misses_ % kStreamingMisses != 0) return;
  auto found = std::ranges::find_if(threads_, is_it, &std::unique_ptr<Thread>::get);
  if (found == threads_.end()) {
    found = threads_.size() < kMaxThreads ? threads_.insert(found, std::make_unique<Thread>())
                                          : std::ranges::min_element(threads_, {}, &Thread::missed_at);
    used_ += static_cast<double>((*found)->streams.pages_used());
    **found = {.space = space, .id = id};
  }
  thread_ = found->get();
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
  const size_t index = ++thread_->misses % kRecent;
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
    thread_->streamed_at = misses_;
  }
}

void Prefetcher::Forget(SpaceId space) {
  thread_ = nullptr;
  std::erase_if(threads_, [&](const auto& thread) {
    if (thread->space == space) used_ += static_cast<double>(thread->streams.pages_used());
    return thread->space == space;
  });
}

uint64_t Prefetcher::pages_used() const {
  auto used = static_cast<uint64_t>(used_);
  for (const auto& thread : threads_) used += thread->streams.pages_used();
  return used;
}

Prefetcher::Steps Prefetcher::CompareWithRecent(Streams::Position at) {
  std::array<int64_t, kMaxNearby> nearby{};
  size_t count = 0;
  Steps steps;
  for (size_t age = 0; age < horizon_; ++age) {
    const size_t index = (thread_->misses - age) % kRecent;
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
