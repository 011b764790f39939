#include "pager/core/fault/read_ahead.h"

#include <numeric>

namespace farheap {
namespace {

constexpr size_t kMaxQueued = 1024;
// Pages that are asked for are fetched when there is room for this many.
constexpr PageCount kBatch = 64;
// Only a stream earns so long a window.
constexpr size_t kStreamWindow = 16;

}  // namespace

ReadAhead::Prediction ReadAhead::Predict(AddressSpace& space, const PageMiss& miss, bool write) {
  const auto remote = [&](PageNumber page) { return space.pages().StateOf(page) == PageState::kRemote; };
  const Page& missed = *space.pages().Find(miss.key.page);
  // Samples lie at a fixed stride. Their misses would pass for a stream, and bring the other samples back.
  const bool lone_sample =
      missed.history().reason() == EvictionHistory::Reason::kSample && !remote(miss.key.page + 1);
  const size_t named = lone_sample ? 0 : policy_.OnMiss(miss, remote, predicted_);
  job_.budget.NoteDemand(PageCount(named));
  const size_t most = job_.budget.spare_pages().Less(expected()).value();
  size_t count = 0;
  for (size_t i = 0; i < named && count < most; ++i) {
    const PageNumber page = predicted_[i];
    if (page != miss.key.page && remote(page)) predicted_[count++] = page;
  }
  const Pass pass = passes_.OnMiss(space, missed, write, PageCount(count), named >= kStreamWindow);
  if (pass == Pass::kNone) refill_.OnMiss(space);
  return {{predicted_.data(), count},
          pass,
          {.write = write, .admission = pass == Pass::kNone ? Admission::kPrefetch : Admission::kPass}};
}

std::optional<Pass> ReadAhead::OnMiss(AddressSpace& space, const PageMiss& miss, bool write) {
  const PageNumber number = miss.key.page;
  auto [ahead, pass, purpose] = Predict(space, miss, write);
  PageRange run = OnePage(number);
  // A program that has earned a long window reads faster than pages can be installed.
  const PageCount longest = ahead.size() < kTuning.long_window ? kTuning.run_before_waking : kBatch;
  for (; !ahead.empty() && run.size() < longest && (ahead[0] == run.end || ahead[0] + 1 == run.begin);
       ahead = ahead.subspan(1))
    run = {std::min(run.begin, ahead[0]), std::max(run.end, ahead[0] + 1)};
  batch_.resize(run.size().value());
  const std::span<PageNumber> pages(batch_);
  std::iota(pages.begin(), pages.end(), run.begin);
  PageIns::Purpose for_fault = purpose;
  for_fault.missed = number;
  if (!page_ins_.Start(space, pages, for_fault)) {
    const bool started = pages.size() > 1 && page_ins_.Start(space, {&number, 1}, for_fault);
    return started ? std::optional(pass) : std::nullopt;
  }
  if (const size_t prefetched = pages.size() - 1 + ahead.size(); prefetched > 0) policy_.Issued(prefetched);
  Expect(space, ahead, purpose);
  return pass;
}

Pass ReadAhead::OnLateMiss(AddressSpace& space, const PageMiss& miss, bool write) {
  const auto [ahead, pass, purpose] = Predict(space, miss, write);
  if (!ahead.empty()) policy_.Issued(ahead.size());
  Expect(space, ahead, purpose);
  return pass;
}

void ReadAhead::Expect(const AddressSpace& space, std::span<const PageNumber> pages,
                       PageIns::Purpose purpose) {
  if (pages.empty()) return;
  expected_.push_back({space.id(), purpose, pages.size()});
  expected_pages_.insert(expected_pages_.end(), pages.begin(), pages.end());
}

bool ReadAhead::FetchExpected() {
  if (expected_.empty()) return false;
  std::span<PageNumber> pages(expected_pages_);
  for (const Expected& one : expected_) {
    const size_t most = std::min<size_t>(one.count, job_.budget.spare_pages().value());
    if (AddressSpace* space = job_.spaces.Find(one.space)) FetchAhead(*space, pages.first(most), one.purpose);
    pages = pages.subspan(one.count);
  }
  expected_.clear();
  expected_pages_.clear();
  return true;
}

void ReadAhead::FetchAhead(AddressSpace& space, std::span<PageNumber> pages, PageIns::Purpose purpose) {
  while (!pages.empty()) {
    batch_.clear();
    for (; !pages.empty() && PageCount(batch_.size()) < page_ins_.longest(); pages = pages.subspan(1)) {
      if (space.pages().StateOf(pages[0]) == PageState::kRemote) batch_.push_back(pages[0]);
    }
    // Rising neighbours go in by one system call.
    std::ranges::sort(batch_);
    batch_.erase(std::unique(batch_.begin(), batch_.end()), batch_.end());
    if (batch_.empty() || !page_ins_.Start(space, batch_, purpose)) break;
  }
}

PageCount ReadAhead::FetchNext(AddressSpace& space, PageRange& pages, PageCount most, bool hinted) {
  batch_.clear();
  most = std::min(most, page_ins_.longest());
  const PageNumber next = space.pages().VisitWhile(pages, [&](PageNumber number, const Page& page) {
    if (!page.is(PageState::kRemote)) return true;
    if (PageCount(batch_.size()) == most) return false;
    batch_.push_back(number);
    return true;
  });
  if (!batch_.empty() && !page_ins_.Start(space, batch_, {.hinted = hinted, .required = !hinted})) return 0;
  pages.begin = next;
  return PageCount(batch_.size());
}

void ReadAhead::FetchNow(AddressSpace& space, PageRange pages, PageCount most) {
  job_.budget.NoteDemand(kBatch);
  for (PageCount count; (count = FetchNext(space, pages, most, false)) > 0;) most -= count;
}

void ReadAhead::QueuePrefetch(AddressSpace& space, PageRange pages) {
  job_.budget.NoteDemand(kBatch);
  // The pages that are here already must not make room for the others.
  PageCount allowance = job_.budget.pages() / 2;
  pages.end = space.pages().VisitWhile(pages, [&](PageNumber, const Page& page) {
    if (allowance == 0) return false;
    if (page.is(PageState::kResident)) job_.policy.Hold(page.frame());
    allowance -= 1;
    return true;
  });
  if (queue_.size() < kMaxQueued) queue_.push_back({space.id(), pages});
}

bool ReadAhead::Run() {
  passes_.Run();
  const bool refilled = refill_.Run();
  return RunQueue() || refilled;
}

bool ReadAhead::RunQueue() {
  if (queue_.empty()) return false;
  job_.budget.NoteDemand(kBatch);
  if (job_.budget.spare_pages() < kBatch) return false;
  Queued& next = queue_.front();
  const PageCount count =
      FetchNext(*job_.spaces.Find(next.space), next.pages, job_.budget.spare_pages(), true);
  if (!next.pages.empty()) return count > 0;
  queue_.pop_front();
  return true;
}

void ReadAhead::Forget(SpaceId space) {
  std::erase_if(queue_, [&](const Queued& queued) { return queued.space == space; });
  policy_.Forget(space);
  passes_.Forget(space);
  refill_.Forget(space);
}

}  // namespace farheap
