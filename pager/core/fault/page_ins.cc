#include "pager/core/fault/page_ins.h"

#include <bit>

#include "common/base/check.h"
#include "pager/core/state/markers.h"

namespace farheap {
namespace {

constexpr size_t kPageIns = 256;
constexpr size_t kKeptForFaults = 128;
// Prefetched pages go in by this many system calls at a time, with a look for faults in between.
constexpr size_t kCopiesAtOnce = 32;
constexpr size_t kParallelCopyPages = 16;

constexpr uint64_t Bits(size_t first, size_t count) { return UINT64_MAX >> (64 - count) << first; }

}  // namespace

PageIns::PageIns(JobState& job, PrefetchPolicy& prefetch)
    : job_(job), prefetch_(prefetch), page_ins_(kPageIns) {
  for (PageIn& page_in : page_ins_) free_.push_back(&page_in);
  arrived_.reserve(kPageIns);
}

bool PageIns::Start(AddressSpace& space, std::span<const PageNumber> pages, Purpose purpose) {
  const bool missed = purpose.missed.has_value();
  if (free_.size() <= (missed ? 0 : kKeptForFaults)) return false;
  PageIn& page_in = *free_.back();
  page_in.shared = 0;
  for (size_t i = 0; i < pages.size(); ++i) {
    page_in.pages[i] = pages[i];
    // Get gives this table its own reference, so the store sees that a fork has shared the slot.
    page_in.slots[i] = space.pages().Get(pages[i]).slot();
    if (job_.store.Shared(page_in.slots[i])) page_in.shared |= Bits(i, 1);
  }
  const auto tag = static_cast<uint64_t>(&page_in - page_ins_.data());
  if (!job_.store.Fetch({page_in.slots.data(), pages.size()}, tag,
                        missed ? Urgency::kDemand : Urgency::kAhead))
    return false;
  free_.pop_back();
  page_in.space = &space;
  static_cast<Purpose&>(page_in) = purpose;
  page_in.writable = 0;
  page_in.refused = false;
  page_in.count = pages.size();
  page_in.pending = Bits(0, pages.size());
  const bool compared = job_.pages.keeps_copies();
  // A page that is fetched for reading is write-protected if being dirty could keep it from leaving. That is
  // so in a process that makes pages unreadable (a few guard pages do not count). It is also so for a page
  // that a fork has shared, because the servers may fill up.
  const bool hides = space.agent() != nullptr && space.agent()->channel().hidden_bytes >= kMiB;
  for (size_t i = 0; i < pages.size(); ++i) {
    Page& page = space.pages().Get(pages[i]);
    const bool may_guess = !hides && (page_in.shared & Bits(i, 1)) == 0;
    job_.store.Retain(page_in.slots[i]);
    job_.pages.StartFetch(page);
    // A writable page without its stored copy cannot show that it has stopped changing.
    const bool still_changing = compared && page.rewritten();
    if (purpose.write || (may_guess && (still_changing || space.write_guess().Writable(compared)))) {
      page_in.writable |= Bits(i, 1);
    } else {
      space.write_guess().Protected();
    }
  }
  job_.budget.Reserve(PageCount(pages.size()));
  job_.statistics.pages_fetched += pages.size();
  if (purpose.admission != Admission::kRefill)
    job_.statistics.pages_prefetched += pages.size() - (missed ? 1 : 0);
  return true;
}

bool PageIns::Run(bool retry, bool alone) {
  ended_.clear();
  std::array<Arrival, 8> arrivals;
  const size_t count = job_.store.Poll(arrivals);
  for (const Arrival& arrival : std::span(arrivals).first(count)) {
    // The job is about to be stopped, and its faults wait for that.
    if (arrival.lost != 0) continue;
    PageIn& page_in = page_ins_[arrival.tag];
    page_in.arrival = arrival;
    arrived_.push_back(&page_in);
  }
  bool worked = count > 0;
  const auto install = [&](PageIn& page_in) {
    return (retry || !page_in.refused) && Install(page_in, alone);
  };
  for (PageIn* page_in : arrived_) worked = (page_in->missed && install(*page_in)) || worked;
  // One prefetch at a time, so that new faults are not kept waiting.
  worked =
      std::ranges::any_of(arrived_, [&](PageIn* page_in) { return !page_in->missed && install(*page_in); }) ||
      worked;
  std::erase_if(arrived_, [&](PageIn* page_in) {
    if (page_in->pending == 0) Close(*page_in);
    return page_in->pending == 0;
  });
  return worked;
}

bool PageIns::Install(PageIn& page_in, bool alone) {
  // Scattered pages cost the agent more to evict than the pager to install, so it needs a spare core more.
  const bool parallel = !alone && page_in.count >= 2 * kParallelCopyPages &&
                        page_in.pages[page_in.count - 1] - page_in.pages[0] < PageCount(2 * page_in.count);
  const uint64_t before = page_in.pending;
  std::array<Copy, kCopiesAtOnce> copies;
  const std::span<Copy> planned(copies.data(),
                                Plan(page_in, PageCount(parallel ? kParallelCopyPages : kMaxPages), copies));
  if (parallel && planned.size() > 1) {
    page_in.space->memory().FillInParallel(planned);
  } else {
    for (Copy& copy : planned) page_in.space->memory().Fill(copy);
  }
  for (const Copy& copy : planned) Apply(page_in, copy);
  page_in.refused = page_in.pending == before;
  return !page_in.refused;
}

size_t PageIns::Plan(PageIn& page_in, PageCount longest, std::span<Copy> copies) {
  size_t count = 0;
  std::optional<MarkerCheck> markers;
  if (page_in.space != nullptr) markers.emplace(job_, *page_in.space);
  for (size_t i = 0; i < page_in.count; ++i) {
    if ((page_in.pending & Bits(i, 1)) == 0) continue;
    const PageNumber number = page_in.pages[i];
    const Page* page = page_in.space != nullptr ? page_in.space->pages().Find(number) : nullptr;
    if (page == nullptr || !page->is(PageState::kFetching) || page->slot() != page_in.slots[i]) {
      End(page_in, i, 1, false);
      continue;
    }
    if (page_in.space->Unsettled(number)) continue;
    PageRange run = OnePage(number);
    while (i + run.size().value() < page_in.count && page_in.pages[i + run.size().value()] == run.end)
      ++run.end;
    const MarkerCheck::Answer answer = markers->Check(run, page_in.missed == number || page_in.required);
    if (answer == MarkerCheck::Answer::kLeaveFar) job_.pages.CancelFetch(page_in.space->pages().Get(number));
    if (answer != MarkerCheck::Answer::kInstall) {
      if (answer != MarkerCheck::Answer::kNotYet) End(page_in, i, 1, false);
      continue;
    }
    // KSM and huge pages can lose write protection, and nobody keeps them off found memory.
    const bool writable = !page_in.space->Reported(number) || (page_in.writable & Bits(i, 1)) != 0 ||
                          page_in.space->advice().At(number).keep_local();
    const std::byte* bytes = page_in.arrival.bytes.data() + i * kPageSize;
    Copy* last = count > 0 ? &copies[count - 1] : nullptr;
    if (last != nullptr && last->pages.end == number && last->writable == writable &&
        last->bytes + last->pages.size().bytes() == bytes && last->pages.size() < longest) {
      ++last->pages.end;
    } else if (count < copies.size()) {
      copies[count++] = {.pages = OnePage(number), .bytes = bytes, .writable = writable, .wake = false};
    } else {
      break;
    }
    if (page_in.missed == number) copies[count - 1].wake = true;
  }
  return count;
}

void PageIns::Apply(PageIn& page_in, const Copy& copy) {
  AddressSpace& space = *page_in.space;
  const auto first = static_cast<size_t>(copy.bytes - page_in.arrival.bytes.data()) / kPageSize;
  const auto install = [&](PageNumber number, bool writable) {
    Page& page = space.pages().Get(number);
    const bool missed = page_in.missed == number;
    job_.pages.Install(
        space, number, page,
        missed && page_in.admission == Admission::kPrefetch ? Admission::kMiss : page_in.admission);
    prefetch_.OnArrival({space.id(), number},
                        PageBytes(copy.bytes + (number - copy.pages.begin).bytes(), kPageSize));
    if (page_in.hinted) job_.policy.Hold(page.frame());
    if (writable && missed && page_in.write) {
      job_.pages.MarkDirty(page);
    } else if (writable) {
      const size_t index = first + (number - copy.pages.begin).value();
      job_.pages.MarkWritable(page, (page_in.shared & Bits(index, 1)) != 0);
    }
  };
  const PageNumber next = copy.filled().end;
  for (PageNumber number = copy.pages.begin; number < next; ++number) install(number, copy.writable);
  if (copy.done > 0) End(page_in, first, copy.done, copy.wake);
  if (next == copy.pages.end || Transient(copy.error)) return;
  if (copy.error == EEXIST && job_.kernel.has_markers) {
    // It never left, or another page or a guard has taken its place.
    job_.pages.Discard(space, space.pages().Get(next));
    space.scans().wanted.Assign(OnePage(next), true);
  } else if (copy.error == EEXIST) {
    // Its eviction was cut short and it never left, so it is write-protected and the same.
    install(next, false);
  } else if (copy.error == ENOENT && space.memory().FindMapping(next) == ENOENT) {
    // No event is on its way, so a fork has left the mapping out.
    job_.pages.Discard(space, space.pages().Get(next));
  } else {
    // The mapping has gone, and an event will say where.
    job_.pages.CancelFetch(space.pages().Get(next));
    if (copy.error == ESRCH) space.End();
  }
  End(page_in, first + copy.done.value(), 1, false);
}

void PageIns::End(PageIn& page_in, size_t first, PageCount count, bool woken) {
  page_in.pending &= ~Bits(first, count.value());
  job_.budget.Unreserve(count);
  if (page_in.space != nullptr)
    ended_.push_back({page_in.space->id(), {page_in.pages[first], page_in.pages[first] + count}, woken});
}

void PageIns::Close(PageIn& page_in) {
  for (size_t i = 0; i < page_in.count; ++i) job_.store.Release(page_in.slots[i]);
  job_.store.Recycle(page_in.arrival);
  page_in.space = nullptr;
  page_in.count = 0;
  free_.push_back(&page_in);
}

std::vector<PageNumber> PageIns::UnderWay(const AddressSpace& space) const {
  std::vector<PageNumber> pages;
  for (const PageIn& page_in : page_ins_) {
    if (page_in.space == &space)
      pages.insert(pages.end(), page_in.pages.begin(), page_in.pages.begin() + page_in.count);
  }
  return pages;
}

void PageIns::Forget(SpaceId space) {
  for (PageIn& page_in : page_ins_) {
    if (page_in.space != nullptr && page_in.space->id() == space) page_in.space = nullptr;
  }
}

void PageIns::CheckInvariants(std::vector<uint32_t>& references) const {
  PageCount incoming;
  for (const PageIn& page_in : page_ins_) {
    incoming += std::popcount(page_in.pending);
    for (size_t i = 0; i < page_in.count; ++i)
      Check(references.at(static_cast<size_t>(page_in.slots[i]))-- > 0,
            "a page-in holds a reference to each slot");
  }
  Check(incoming == job_.budget.incoming(), "the budget counts the pages that are being fetched");
}

}  // namespace farheap
