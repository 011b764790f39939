#include "pager/core/fault/refill.h"

namespace farheap {
namespace {

constexpr PageCount kBatch{Store::kUsualFetchPages};
// No fault should wait for a longer search, or behind more pages.
constexpr PageCount kMostVisited = 16384;
constexpr PageCount kMostUnderWay = kBatch * 8;
constexpr PageCount kMostCredit = kBatch * 64;

}  // namespace

void Refill::TurnOn(bool on) {
  if (std::exchange(on_, on) == on) return;
  began_at_ = job_.policy.evictions();
  spaces_.clear();
}

void Refill::OnMiss(const AddressSpace& space) {
  if (!on_) return;
  PageCount& credit = spaces_[space.id()].credit;
  credit = std::min(credit + PageCount(kTuning.refill_for_a_miss), kMostCredit);
}

bool Refill::Run() {
  if (spaces_.empty() || job_.budget.growth() < kBatch || job_.budget.incoming() >= kMostUnderWay)
    return false;
  auto& [id, progress] =
      *std::ranges::max_element(spaces_, {}, [](const auto& each) { return each.second.credit; });
  return progress.credit >= kBatch && Continue(*job_.spaces.Find(id), progress);
}

bool Refill::Continue(AddressSpace& space, Progress& progress) {
  std::array<PageNumber, Store::kUsualFetchPages> batch;
  size_t count = 0;
  PageCount visited;
  const PageNumber next = space.pages().VisitWhile({progress.next, kAllPages.end}, [&](PageNumber number,
                                                                                       const Page& page) {
    if (count == batch.size() || (visited += 1) > kMostVisited) return false;
    const EvictionHistory history = page.history();
    // A page that left through the window was never in the job's own use.
    if (page.is(PageState::kRemote) && history.left_at != 0 && began_at_ - history.left_at < progress.reach &&
        history.reason() != EvictionHistory::Reason::kWindow)
      batch[count++] = number;
    return true;
  });
  if (count > 0 && !page_ins_.Start(space, {batch.data(), count}, {.admission = Admission::kRefill}))
    return false;
  job_.statistics.pages_refilled += count;
  // A search that finds nothing is paid for too.
  progress.credit -= PageCount(std::max<size_t>(count, 1));
  progress.next = next == kAllPages.end ? PageNumber{} : next;
  if (next == kAllPages.end) progress.reach = std::min<uint64_t>(progress.reach * 2, UINT32_MAX);
  return true;
}

}  // namespace farheap
