#include "pager/policy/prefetcher.h"

#include <algorithm>
#include <cstdlib>

#include "pager/policy/heat.h"

namespace farheap {
namespace {

constexpr int kPositionBits = kPageNumberBits + 2;
// A repeated step is sought among this many of the nearby misses. More would find it by chance.
constexpr size_t kMaxNearby = 12;

// Spaces whose ids agree in the low bits share positions, which at worst wastes a prefetch.
Streams::Position PositionOf(PageKey key) {
  const uint64_t space = static_cast<uint16_t>(key.space);
  return static_cast<Streams::Position>((space << kPositionBits) + Index(key.page));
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
  const size_t budget_pages = budget.value();
  // In a small heap, misses fall near each other by chance unless they are close in time too.
  horizon_ = std::clamp<size_t>(budget_pages / 192, 16, kRecent);
  spatial_.SetCapacity(budget_pages);
  const size_t max_window = std::clamp<size_t>(budget_pages / 16, 4, kMaxPages - 1);
  // A fetched page must not leave again before its stream gets to it.
  const size_t room = ShortestLifetime(budget_pages) * 7 / 8;
  streams_.SetLimits(static_cast<int64_t>(max_window), static_cast<int64_t>(room), horizon_);
}

size_t Prefetcher::OnMiss(PageKey key, bool late, std::span<PageNumber> out) {
  neighbour_chance_ = 0;
  const Streams::Position at = PositionOf(key);
  bool in_stream = streams_.Continue(at, late, misses_);
  if (late) return in_stream ? WritePages(key.page, streams_.Advise(), out) : 0;

  const Steps steps = CompareWithRecent(at);
  in_stream = in_stream || StartStream(at, steps);
  const size_t index = ++misses_ % kRecent;
  recent_[index] = at;
  advised_[index].reset();
  if (const Streams::Window ahead = in_stream ? streams_.Advise() : Streams::Window{}; ahead.streaming) {
    return WritePages(key.page, ahead, out);
  }
  // Only the first miss of a group asks, or the others would spoil what is being watched.
  const SpatialPrefetcher::Prediction around =
      steps.follows_lone_miss ? SpatialPrefetcher::Prediction{} : spatial_.Advise(at);
  advised_[index] = around;
  neighbour_chance_ = around.chance;
  return WriteNeighbours(key.page, around.fetch, out);
}

void Prefetcher::Issued(size_t pages) {
  if (neighbour_chance_ > 0) {
    neighbours_used_ += static_cast<double>(pages) * neighbour_chance_;
  } else {
    streams_.Issued(pages);
  }
}

void Prefetcher::Forget(SpaceId space) {
  const Streams::Position start = PositionOf({space, {}});
  streams_.Forget(start, start + (Streams::Position{1} << kPositionBits));
}

Prefetcher::Steps Prefetcher::CompareWithRecent(Streams::Position at) {
  std::array<int64_t, kMaxNearby> nearby{};
  size_t count = 0;
  Steps steps;
  for (size_t age = 0; age < horizon_; ++age) {
    const size_t index = (misses_ - age) % kRecent;
    const int64_t step = at - recent_[index];
    if (std::abs(step) > 2 * kTuning.max_stride || step == 0) continue;
    if (std::abs(step) <= SpatialPrefetcher::kReach && advised_[index] && age < kTuning.used_together) {
      spatial_.Followed(recent_[index], *advised_[index], step);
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
  streams_.Start(at, repeated ? steps.repeated : steps.shortest, repeated, misses_);
  return true;
}

}  // namespace farheap
