#include "pager/core/evict/region_sampler.h"

namespace farheap {
namespace {

// No fault should wait for a longer search.
constexpr PageCount kMostVisited = 32768;

// Shifts each quarter of a region by one more page. Otherwise the samples would all miss the one hot page of
// objects that are four pages long.
PageCount Shifted(uint64_t offset) { return PageCount(offset / 16 * 16 + (offset + offset / 16 % 4) % 16); }

}  // namespace

void RegionSampler::NoteActivity(Duration worked) {
  worked_ += worked;
  for (; !waiting_.empty() && waiting_.front().ready_at <= worked_; waiting_.pop_front()) {
    if (SamplesAreAway(waiting_.front())) ready_[waiting_.front().step].push_back(waiting_.front());
  }
}

// The next region's first sample counts too. So a region that is cold only at its start costs no miss.
bool RegionSampler::SamplesAreAway(const Region& region) const {
  const PageTable& pages = job_.spaces.Find(region.first.space)->pages();
  for (uint64_t offset = 0; offset <= kStrides[0]; offset += kStrides[region.step - 1]) {
    const Page* page = pages.Find(region.first.page + Shifted(offset));
    if (page != nullptr && page->is(PageState::kResident) && !job_.frames.unevictable(page->frame()))
      return false;
  }
  return true;
}

std::optional<FrameId> RegionSampler::Candidate(PageKey key) const {
  const Page* page = job_.spaces.Find(key.space)->pages().Find(key.page);
  if (page == nullptr || !page->is(PageState::kResident) || !job_.policy.IsUntried(page->frame()))
    return std::nullopt;
  return page->frame();
}

std::optional<FrameId> RegionSampler::TakeVictim(bool only_cold) {
  for (PageCount visited; visited < kMostVisited; visited += PageCount(kStrides[0])) {
    while (!chosen_.empty()) {
      const std::optional<FrameId> frame = Candidate(chosen_.front());
      chosen_.pop_front();
      if (!frame) continue;
      chose_samples_ ? job_.policy.TakeSample(*frame) : job_.policy.Withdraw(*frame);
      return frame;
    }
    if (!AdvanceReadyRegion(only_cold) && (only_cold || !StartRegion())) break;
  }
  return std::nullopt;
}

void RegionSampler::Advance(Region region) {
  chose_samples_ = region.step < kFirstColdStep;
  for (uint64_t offset = 0; offset < kStrides[0]; offset += kStrides[region.step])
    chosen_.push_back({region.first.space, region.first.page + Shifted(offset)});
  if (region.step + 1 < kStrides.size())
    waiting_.push_back({region.first, region.step + 1, worked_ + kTuning.sample_wait});
  else
    ++regions_emptied_;
}

bool RegionSampler::AdvanceReadyRegion(bool only_cold) {
  for (size_t step = kStrides.size() - 1; step >= (only_cold ? kFirstColdStep : 1); --step) {
    if (ready_[step].empty()) continue;
    if (SamplesAreAway(ready_[step].front())) Advance(ready_[step].front());
    ready_[step].pop_front();
    return true;
  }
  return false;
}

// Local and far. Far pages that were freed still count.
PageCount RegionSampler::PagesOfJob() const {
  const Statistics& all = job_.statistics;
  return (job_.budget.resident() + PageCount(all.pages_evicted)).Less(PageCount(all.pages_fetched));
}

Duration RegionSampler::next_round_at() const {
  // The last round has not seen the memory that has come since it began.
  if (!round_ended_at_ || PagesOfJob() > pages_before_round_ + pages_before_round_ / 4) return {};
  // Where cold pages do not lie together, samples cost more misses than trials by heat.
  const bool paid = regions_emptied_ * 16 >= regions_started_;
  return *round_ended_at_ + (paid ? kTuning.between_sampling_rounds : kTuning.after_fruitless_sampling);
}

bool RegionSampler::StartRegion() {
  if (worked_ < next_round_at()) return false;
  if (std::exchange(round_ended_at_, std::nullopt)) regions_started_ = regions_emptied_ = 0;
  if (regions_started_ == 0) pages_before_round_ = PagesOfJob();
  const AddressSpace* space = job_.spaces.FirstFrom(next_.space);
  if (space == nullptr) {
    next_ = {};
    ++rounds_;
    round_ended_at_ = worked_;
    return false;
  }
  if (space->id() != next_.space) next_ = {space->id(), {}};
  PageCount visited;
  // A frame that processes share is sampled in one of them.
  const auto sought = [&](PageNumber number) {
    const std::optional<FrameId> frame = Candidate({space->id(), number});
    return frame && (job_.policy.key(*frame).space == space->id() || job_.HasOwnFrame(*space, number));
  };
  next_.page = space->pages().VisitWhile({next_.page, kAllPages.end}, [&](PageNumber number, const Page&) {
    return (visited += 1) < kMostVisited && !sought(number);
  });
  if (next_.page == kAllPages.end) {
    next_ = {NextId(space->id()), {}};
    return visited < PageCount(kStrides[0]);
  }
  if (visited == kMostVisited) return false;
  // Each round has other samples.
  const PageCount offset((Index(next_.page) + rounds_ * 23) % kStrides[0]);
  const PageNumber first = next_.page - std::min(offset, next_.page - PageNumber{});
  ++regions_started_;
  Advance({.first = {space->id(), first}});
  next_.page = first + PageCount(kStrides[0]);
  return true;
}

PageCount RegionSampler::cold_pages() const {
  uint64_t pages = 0;
  for (size_t step = kFirstColdStep; step < kStrides.size(); ++step)
    pages += ready_[step].size() * (kStrides[0] / kStrides[step] - kStrides[0] / kStrides[step - 1]);
  return PageCount(pages);
}

bool RegionSampler::exhausted() const {
  return worked_ < next_round_at() && waiting_.empty() &&
         std::ranges::all_of(ready_, [](const auto& regions) { return regions.empty(); });
}

void RegionSampler::Forget(SpaceId space) {
  const auto own = [&](const Region& region) { return region.first.space == space; };
  std::erase_if(waiting_, own);
  for (std::deque<Region>& regions : ready_) std::erase_if(regions, own);
  std::erase_if(chosen_, [&](PageKey key) { return key.space == space; });
}

}  // namespace farheap
