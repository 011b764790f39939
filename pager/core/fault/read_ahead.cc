#include "pager/core/fault/read_ahead.h"

#include <algorithm>
#include <numeric>

namespace farheap {
namespace {

constexpr size_t kMaxWishes = 1024;

}  // namespace

ReadAhead::ReadAhead(AddressSpaces& spaces, PageStates& states, PageIns& transfers)
    : spaces_(spaces), states_(states), page_ins_(transfers) {
  prefetcher_.SetCapacity(states.budget());
}

std::span<PageNumber> ReadAhead::Predict(AddressSpace& space, PageNumber number, bool late) {
  const size_t named = prefetcher_.OnMiss({space.id, number}, late, predicted_);
  states_.NoteDemand(named);
  const size_t room = states_.spare_pages();
  size_t count = 0;
  for (size_t i = 0; i < named && count < room; ++i) {
    const PageNumber page = predicted_[i];
    if (page != number && space.pages.StateOf(page) == PageState::kRemote) predicted_[count++] = page;
  }
  return {predicted_.data(), count};
}

bool ReadAhead::Miss(AddressSpace& space, PageNumber number, bool write) {
  std::span<PageNumber> ahead = Predict(space, number, false);
  PageRange run{number, number + 1};
  for (; !ahead.empty() && run.size() < PageIns::kMaxPages; ahead = ahead.subspan(1)) {
    if (ahead[0] == run.end) {
      ++run.end;
    } else if (ahead[0] + 1 == run.begin) {
      --run.begin;
    } else {
      break;
    }
  }
  std::array<PageNumber, PageIns::kMaxPages> pages;
  std::iota(pages.begin(), pages.begin() + run.size(), run.begin);
  if (!page_ins_.Start(space, {pages.data(), run.size()}, number, write)) {
    return run.size() > 1 && page_ins_.Start(space, {&number, 1}, number, write);
  }
  const size_t prefetched = run.size() - 1 + FetchAhead(space, ahead, write);
  if (prefetched > 0) prefetcher_.Issued(prefetched);
  return true;
}

void ReadAhead::LateMiss(AddressSpace& space, PageNumber number, bool write) {
  const size_t prefetched = FetchAhead(space, Predict(space, number, true), write);
  if (prefetched > 0) prefetcher_.Issued(prefetched);
}

size_t ReadAhead::FetchAhead(AddressSpace& space, std::span<PageNumber> pages, bool write) {
  size_t started = 0;
  while (!pages.empty()) {
    std::array<PageNumber, PageIns::kMaxPages> batch;
    size_t count = 0;
    for (; !pages.empty() && count < batch.size(); pages = pages.subspan(1)) {
      if (space.pages.StateOf(pages[0]) == PageState::kRemote) batch[count++] = pages[0];
    }
    if (count == 0) break;
    // Rising neighbours go in by one system call.
    std::sort(batch.begin(), batch.begin() + count);
    count = static_cast<size_t>(std::unique(batch.begin(), batch.begin() + count) - batch.begin());
    if (!page_ins_.Start(space, {batch.data(), count}, std::nullopt, write)) break;
    started += count;
  }
  return started;
}

size_t ReadAhead::FetchNext(AddressSpace& space, PageRange& pages, size_t most) {
  std::array<PageNumber, PageIns::kMaxPages> batch;
  size_t count = 0;
  const PageNumber next = space.pages.VisitWhile(pages, [&](PageNumber number, const Page& page) {
    if (page.state != PageState::kRemote) return true;
    if (count == std::min(batch.size(), most)) return false;
    batch[count++] = number;
    return true;
  });
  if (count > 0 && !page_ins_.Start(space, {batch.data(), count}, std::nullopt, false)) return 0;
  pages.begin = next;
  return count;
}

void ReadAhead::FetchNow(AddressSpace& space, PageRange pages, size_t most) {
  states_.NoteDemand(PageIns::kMaxPages);
  while (const size_t count = FetchNext(space, pages, most)) most -= count;
}

void ReadAhead::QueuePrefetch(const AddressSpace& space, PageRange pages) {
  states_.NoteDemand(PageIns::kMaxPages);
  if (wishes_.size() < kMaxWishes) wishes_.push_back({space.id, pages, states_.budget() / 2});
}

bool ReadAhead::Run() {
  if (wishes_.empty()) return false;
  states_.NoteDemand(PageIns::kMaxPages);
  if (states_.spare_pages() < PageIns::kMaxPages) return false;
  Wanted& wish = wishes_.front();
  const size_t count = FetchNext(*spaces_.Find(wish.space), wish.pages, PageIns::kMaxPages);
  wish.allowance -= std::min(wish.allowance, count);
  if (!wish.pages.empty() && wish.allowance > 0) return count > 0;
  wishes_.pop_front();
  return true;
}

void ReadAhead::Forget(SpaceId space) {
  std::erase_if(wishes_, [&](const Wanted& wish) { return wish.space == space; });
  prefetcher_.Forget(space);
  page_ins_.Forget(space);
}

}  // namespace farheap
