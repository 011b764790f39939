#include "pager/core/fault/page_ins.h"

#include "common/base/check.h"

namespace farheap {
namespace {

// Each worker installs this much of the prefetched pages between two looks for faults.
constexpr size_t kCopiesForAWorker = 32;
constexpr size_t kPagesForAWorker = 64;

}  // namespace

bool PageIns::Start(AddressSpace& space, std::span<const PageNumber> pages, Purpose purpose) {
  const bool missed = purpose.missed.has_value();
  if (free_.empty()) {
    free_.push_back(&page_ins_.emplace_back());
    free_.back()->tag = page_ins_.size() - 1;
  }
  PageIn& page_in = *free_.back();
  for (const PageNumber number : pages) {
    // Get gives this table its own reference, so the store sees that a fork has shared the slot.
    const Slot slot = page_in.slots.emplace_back(space.pages().Get(number).slot());
    page_in.entries.push_back({number, job_.store.Shared(slot)});
  }
  if (!job_.store.Fetch(page_in.slots, page_in.tag, missed ? Urgency::kDemand : Urgency::kAhead)) {
    page_in.slots.clear();
    page_in.entries.clear();
    return false;
  }

  free_.pop_back();
  page_in.space = &space;
  static_cast<Purpose&>(page_in) = purpose;
  page_in.refused = false;
  page_in.pending = pages.size();
  const bool compared = job_.pages.keeps_copies();
  // A page that is fetched for reading is write-protected if being dirty could keep it from leaving. That is
  // so in a process that makes pages unreadable (a few guard pages do not count). It is also so for a page
  // that a fork has shared, because the servers may fill up.
  const bool hides = space.agent() != nullptr && space.agent()->channel().hidden_bytes >= kMiB;
  for (size_t i = 0; i < pages.size(); ++i) {
    Page& page = space.pages().Get(pages[i]);
    const bool may_guess = !hides && !page_in.entries[i].shared;
    job_.store.Retain(page_in.slots[i]);
    job_.pages.StartFetch(page);
    // A writable page without its stored copy cannot show that it has stopped changing.
    const bool still_changing = compared && page.rewritten();
    if (purpose.write || (may_guess && (still_changing || space.write_guess().Writable(compared)))) {
      page_in.entries[i].writable = true;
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

bool PageIns::InstallMissed(bool retry, bool wake) {
  const size_t count = job_.store.Poll(arrivals_);
  for (const Arrival& arrival : std::span(arrivals_).first(count)) {
    // The job is about to be stopped, and its faults wait for that.
    if (!arrival.lost.empty()) continue;
    PageIn& page_in = page_ins_[arrival.tag];
    page_in.arrival = arrival;
    arrived_.push_back(&page_in);
  }
  return Install(true, retry, wake, {SIZE_MAX, SIZE_MAX}) || count > 0;
}

bool PageIns::InstallAhead(bool retry) {
  const size_t workers = job_.workers.count();
  return Install(false, retry, false, {kCopiesForAWorker * workers, kPagesForAWorker * workers});
}

// No event is read between the plan and its results, so each address keeps its meaning.
bool PageIns::Install(bool missed, bool retry, bool wake, Allowance allowance) {
  ended_.clear();
  if (arrived_.empty()) return false;
  const PageCount incoming = job_.budget.incoming();
  planned_.clear();
  for (PageIn* page_in : arrived_) {
    if (allowance.copies == 0 || allowance.pages == 0) break;
    if (page_in->missed.has_value() == missed && (retry || !page_in->refused))
      Plan(*page_in, wake, allowance);
  }
  // A system call costs about as much as a page.
  size_t pages = planned_.size();
  for (Planned& planned : planned_) {
    pages += planned.copy.pages.size().value();
    planned.copy.by_worker = planned_.size() > 1;
  }
  job_.workers.ForEach(planned_.size(), pages, [this](size_t i, size_t) { Run(planned_[i]); });
  for (const Planned& planned : planned_) Apply(planned);
  std::erase_if(arrived_, [&](PageIn* page_in) {
    if (page_in->pending == 0) Close(*page_in);
    return page_in->pending == 0;
  });
  return job_.budget.incoming() != incoming;
}

// A page can be in two page-ins, if its first fetch was cancelled.
bool PageIns::IsPlanned(const AddressSpace& space, PageNumber number, size_t among) const {
  return std::any_of(planned_.begin(), planned_.begin() + static_cast<ptrdiff_t>(among),
                     [&](const Planned& planned) {
                       return planned.copy.pages.Contains(number) && planned.page_in->space == &space;
                     });
}

NearbyPages PageIns::PagesNear(const PageIn& page_in, size_t index, size_t most) {
  NearbyPages nearby(page_in.entries[index].number);
  const size_t end = index + std::min(most, page_in.entries.size() - index);
  while (++index < end && nearby.Add(page_in.entries[index].number)) {
  }
  return nearby;
}

void PageIns::Plan(PageIn& page_in, bool wake, Allowance& allowance) {
  page_in.refused = true;  // Until End is called.
  const size_t earlier = planned_.size();
  const PageCount longest(job_.workers.count() > 1 ? Workers::kPagesInAnItem : page_in.entries.size());
  std::optional<MarkerCheck> markers;
  if (page_in.space != nullptr) markers.emplace(job_, *page_in.space);
  for (size_t i = 0; i < page_in.entries.size() && allowance.pages > 0; ++i) {
    const Entry& entry = page_in.entries[i];
    if (!entry.pending) continue;
    const PageNumber number = entry.number;
    const Page* page = page_in.space != nullptr ? page_in.space->pages().Find(number) : nullptr;
    if (page == nullptr || !page->is(PageState::kFetching) || page->slot() != page_in.slots[i] ||
        IsPlanned(*page_in.space, number, earlier)) {
      End(page_in, i, 1, false);
      continue;
    }
    if (page_in.space->Unsettled(number)) continue;
    // KSM and huge pages can lose write protection, and nobody keeps them off found memory.
    const Advice advice = page_in.space->advice().At(number);
    const bool writable = !advice.reported || entry.writable || advice.keep_local();
    const std::byte* bytes = page_in.arrival.bytes.data() + i * kPageSize;
    const Copy* last = planned_.size() > earlier && !planned_.back().probes ? &planned_.back().copy : nullptr;
    const bool adjoins = last != nullptr && last->pages.end == number && last->writable == writable &&
                         last->bytes + last->pages.size().bytes() == bytes && last->pages.size() < longest;
    if (allowance.copies == 0 && !(adjoins && markers->HasRead(number))) break;

    if (!markers->HasRead(number)) markers->Read(PagesNear(page_in, i, allowance.pages));
    const MarkerCheck::Answer answer = markers->Check(number, page_in.missed == number || page_in.required);
    if (answer == MarkerCheck::Answer::kLeaveFar) job_.pages.CancelFetch(page_in.space->pages().Get(number));
    const bool probes = answer == MarkerCheck::Answer::kProbeFirst;
    if (answer != MarkerCheck::Answer::kInstall && !probes) {
      if (answer != MarkerCheck::Answer::kNotYet) End(page_in, i, 1, false);
      continue;
    }
    if (!adjoins || probes) {
      planned_.push_back({&page_in,
                          i,
                          {.pages = {number, number}, .bytes = bytes, .writable = writable, .wake = false},
                          probes});
      --allowance.copies;
    }
    ++planned_.back().copy.pages.end;
    --allowance.pages;
    if (page_in.missed == number) planned_.back().copy.wake = wake;
  }
}

void PageIns::Run(Planned& planned) {
  MemoryPort& memory = planned.page_in->space->memory();
  if (planned.probes) planned.probe_error = memory.ZeroIfEmpty(planned.copy.pages.begin);
  if (MarkerCheck::AllowsInstall(planned.probe_error)) memory.Fill(planned.copy);
}

void PageIns::Apply(const Planned& planned) {
  PageIn& page_in = *planned.page_in;
  const Copy& copy = planned.copy;
  const size_t first = planned.first;
  AddressSpace& space = *page_in.space;
  const MarkerCheck::Answer answer = MarkerCheck::OnProbe(job_, space, copy.pages.begin, planned.probe_error);
  if (answer == MarkerCheck::Answer::kDiscarded) End(page_in, first, 1, false);
  if (answer != MarkerCheck::Answer::kInstall) return;
  const auto install = [&](PageNumber number, bool writable) {
    Page& page = space.pages().Get(number);
    const bool missed = page_in.missed == number;
    job_.pages.Install(space, number, page, missed ? AsMiss(page_in.admission) : page_in.admission);
    prefetch_.OnArrival({space.id(), number},
                        PageBytes(copy.bytes + (number - copy.pages.begin).bytes(), kPageSize));
    if (page_in.hinted) job_.policy.Hold(page.frame());
    if (writable && missed && page_in.write) {
      job_.pages.MarkDirty(page);
    } else if (writable) {
      const size_t index = first + (number - copy.pages.begin).value();
      job_.pages.MarkWritable(page, page_in.entries[index].shared);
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
  for (Entry& entry : std::span(page_in.entries).subspan(first, count.value())) entry.pending = false;
  page_in.pending -= count.value();
  page_in.refused = false;
  job_.budget.Unreserve(count);
  const PageNumber number = page_in.entries[first].number;
  if (page_in.space != nullptr) ended_.push_back({page_in.space->id(), {number, number + count}, woken});
}

void PageIns::Close(PageIn& page_in) {
  for (const Slot slot : page_in.slots) job_.store.Release(slot);
  job_.store.Recycle(page_in.arrival);
  page_in.space = nullptr;
  page_in.slots.clear();
  page_in.entries.clear();
  free_.push_back(&page_in);
}

std::vector<PageNumber> PageIns::UnderWay(const AddressSpace& space) const {
  std::vector<PageNumber> pages;
  for (const PageIn& page_in : page_ins_) {
    if (page_in.space == &space)
      std::ranges::transform(page_in.entries, std::back_inserter(pages), &Entry::number);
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
    incoming += PageCount(page_in.pending);
    for (const Slot slot : page_in.slots)
      Check(references.at(static_cast<size_t>(slot))-- > 0, "a page-in holds a reference to each slot");
  }
  Check(incoming == job_.budget.incoming(), "the budget counts the pages that are being fetched");
}

}  // namespace farheap
