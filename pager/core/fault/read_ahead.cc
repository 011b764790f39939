#include "pager/core/fault/read_ahead.h"

#include <algorithm>
#include <numeric>

namespace farheap {
namespace {

constexpr size_t kMaxWishes = 1024;

}  // namespace

Fetcher::Fetcher(Spaces& spaces, Ledger& ledger, Transfers& transfers)
    : spaces_(spaces), ledger_(ledger), transfers_(transfers) {
  prefetcher_.SetCapacity(ledger.budget());
}

std::span<PageNumber> Fetcher::Predict(Space& space, PageNumber number, bool late) {
  const size_t named = prefetcher_.OnMiss({space.id, number}, late, predicted_);
  ledger_.NoteDemand(named);
  const size_t room = ledger_.SpareRoom();
  size_t count = 0;
  for (size_t i = 0; i < named && count < room; ++i) {
    const PageNumber page = predicted_[i];
    if (page != number && space.pages.StateOf(page) == PageState::kFar) predicted_[count++] = page;
  }
  return {predicted_.data(), count};
}

bool Fetcher::Miss(Space& space, PageNumber number, bool write) {
  std::span<PageNumber> ahead = Predict(space, number, false);
  PageRange run{number, number + 1};
  for (; !ahead.empty() && run.size() < Transfers::kMaxPages; ahead = ahead.subspan(1)) {
    if (ahead[0] == run.end) {
      ++run.end;
    } else if (ahead[0] + 1 == run.begin) {
      --run.begin;
    } else {
      break;
    }
  }
  std::array<PageNumber, Transfers::kMaxPages> pages;
  std::iota(pages.begin(), pages.begin() + run.size(), run.begin);
  if (!transfers_.Start(space, {pages.data(), run.size()}, number, write)) {
    return run.size() > 1 && transfers_.Start(space, {&number, 1}, number, write);
  }
  const size_t prefetched = run.size() - 1 + FetchAhead(space, ahead, write);
  if (prefetched > 0) prefetcher_.Issued(prefetched);
  return true;
}

void Fetcher::LateMiss(Space& space, PageNumber number, bool write) {
  const size_t prefetched = FetchAhead(space, Predict(space, number, true), write);
  if (prefetched > 0) prefetcher_.Issued(prefetched);
}

size_t Fetcher::FetchAhead(Space& space, std::span<PageNumber> pages, bool write) {
  size_t started = 0;
  while (!pages.empty()) {
    std::array<PageNumber, Transfers::kMaxPages> batch;
    size_t count = 0;
    for (; !pages.empty() && count < batch.size(); pages = pages.subspan(1)) {
      if (space.pages.StateOf(pages[0]) == PageState::kFar) batch[count++] = pages[0];
    }
    if (count == 0) break;
    // Rising neighbours go in by one system call.
    std::sort(batch.begin(), batch.begin() + count);
    count = static_cast<size_t>(std::unique(batch.begin(), batch.begin() + count) - batch.begin());
    if (!transfers_.Start(space, {batch.data(), count}, std::nullopt, write)) break;
    started += count;
  }
  return started;
}

size_t Fetcher::FetchNext(Space& space, PageRange& pages, size_t most) {
  std::array<PageNumber, Transfers::kMaxPages> batch;
  size_t count = 0;
  const PageNumber next = space.pages.VisitWhile(pages, [&](PageNumber number, const Page& page) {
    if (page.state != PageState::kFar) return true;
    if (count == std::min(batch.size(), most)) return false;
    batch[count++] = number;
    return true;
  });
  if (count > 0 && !transfers_.Start(space, {batch.data(), count}, std::nullopt, false)) return 0;
  pages.begin = next;
  return count;
}

void Fetcher::Force(Space& space, PageRange pages, size_t most) {
  ledger_.NoteDemand(Transfers::kMaxPages);
  while (const size_t count = FetchNext(space, pages, most)) most -= count;
}

void Fetcher::Wish(const Space& space, PageRange pages) {
  ledger_.NoteDemand(Transfers::kMaxPages);
  if (wishes_.size() < kMaxWishes) wishes_.push_back({space.id, pages, ledger_.budget() / 2});
}

bool Fetcher::Run() {
  if (wishes_.empty()) return false;
  ledger_.NoteDemand(Transfers::kMaxPages);
  if (ledger_.SpareRoom() < Transfers::kMaxPages) return false;
  Wanted& wish = wishes_.front();
  const size_t count = FetchNext(*spaces_.Find(wish.space), wish.pages, Transfers::kMaxPages);
  wish.allowance -= std::min(wish.allowance, count);
  if (!wish.pages.empty() && wish.allowance > 0) return count > 0;
  wishes_.pop_front();
  return true;
}

void Fetcher::Forget(SpaceId space) {
  std::erase_if(wishes_, [&](const Wanted& wish) { return wish.space == space; });
  prefetcher_.Forget(space);
  transfers_.Forget(space);
}

}  // namespace farheap
