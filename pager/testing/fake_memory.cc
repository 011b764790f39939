#include "pager/testing/fake_memory.h"

#include "pager/testing/fake_userfault.h"

namespace farheap::testing {

using enum MemoryEvent::Kind;

FakeMemory::FakeMemory(Scheduler& scheduler, const Quirks& quirks, PageCount pages)
    : quirks(quirks), scheduler_(scheduler), pages_(pages.value() + 1 + kSignalPages) {
  ForEach({signal_pages(), signal_pages() + int{kSignalPages}},
          [](FakePage& page) { page.mapping = {.mapped = true, .registered = true, .wipe_on_fork = true}; });
}

FakePage& FakeMemory::operator[](PageNumber number) {
  const uint64_t index = (number - kFirstPage).value();
  return index < pages_.size() ? pages_[index] : outside_;
}

PageRange FakeMemory::FirstMapping(PageRange pages) {
  PageRange first = OnePage(pages.begin);
  while (first.end < pages.end && (*this)[first.end].mapping == (*this)[pages.begin].mapping) ++first.end;
  return first;
}

std::unique_ptr<MemoryPort> FakeMemory::OpenUserfault() {
  return std::make_unique<FakeUserfault>(shared_from_this());
}

bool FakeMemory::Readable() const {
  return !events_.empty() ||
         std::ranges::any_of(faults_, [](const auto& fault) { return !fault.second.read; });
}

int FakeMemory::SetProtection(PageRange pages, bool on) {
  if (changing > 0) return EAGAIN;
  if (!(*this)[pages.begin].mapping.registered || FirstMapping(pages) != pages) return ENOENT;
  ForEach(pages, [&](FakePage& page) {
    page.entry.write_protected = on && page.entry.present;
    page.entry.marker = on && !page.entry.present && !page.entry.guard && quirks.can_move;
  });
  return 0;
}

FakeMemory::Access FakeMemory::Try(pid_t thread, PageNumber number, bool write) {
  const FakePage::Mapping mapping = (*this)[number].mapping;
  FakePage::Entry& entry = (*this)[number].entry;
  if (!mapping.mapped || entry.guard || entry.poisoned || (write && mapping.read_only))
    return Access::kSignalled;
  if (mapping.registered && (!entry.present || (write && entry.write_protected))) {
    if (std::ranges::any_of(faults_,
                            [&](const auto& fault) { return fault.second.event.pages.begin == number; }))
      scheduler_.Reach(Situation::kTwoThreadsWaitForOnePage);
    faults_[thread] = {{.pages = OnePage(number), .write = write, .write_protected = entry.present}};
    return Access::kFaulted;
  }
  if (!std::exchange(entry.present, true) || (write && entry.shared)) entry.frame = NewFrame();
  if (std::exchange(entry.unused, false)) ++fetched_pages_used;
  entry.accessed = true;
  if (write) entry.shared = entry.lazily_freed = false;
  return Access::kDone;
}

bool FakeMemory::Touch(pid_t thread, PageNumber number, bool write) {
  Access access = Access::kDone;
  while ((access = Try(thread, number, write)) == Access::kFaulted) {
    const Time signal_at = scheduler_.OneIn(quirks.odds_of_signal)
                               ? scheduler_.now() + std::chrono::microseconds(scheduler_.Below(200))
                               : Time::max();
    scheduler_.WaitUntil([&] { return !faults_.contains(thread) || scheduler_.now() >= signal_at; });
    faults_.erase(thread);
  }
  return access == Access::kDone;
}

bool FakeMemory::AnyRegistered(PageRange pages) {
  bool any = false;
  ForEach(pages, [&](FakePage& page) { any = any || page.mapping.registered; });
  return any;
}

void FakeMemory::Stall() {
  scheduler_.Preempt();
  if (scheduler_.OneIn(quirks.odds_of_slow_call))
    scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(scheduler_.OneIn(4) ? 3000 : 300)));
}

// The caller has counted the event in `changing`.
void FakeMemory::Raise(pid_t thread, MemoryEvent event) {
  const uint64_t before = events_read_;
  Stall();
  if (events_read_ > before + 1) scheduler_.Reach(Situation::kEventOvertaken);
  events_.push_back(std::move(event));
  if (thread != 0) calls_[thread].waits_until = events_read_ + events_.size();
  scheduler_.WaitUntil([this, own = events_read_ + events_.size()] { return events_read_ >= own; });
  --changing;
}

void FakeMemory::Return(pid_t thread, bool worked) {
  Stall();
  Call& call = calls_[thread];
  call.worked = worked;
  if (call.held) scheduler_.WaitUntil([&] { return !call.held; });
  calls_.erase(thread);
}

bool FakeMemory::Advising(pid_t thread) const {
  const auto call = calls_.find(thread);
  return call != calls_.end() && call->second.arguments.kind == HeldCall::Kind::kAdvise;
}

void FakeMemory::Clear(PageRange pages) {
  ForEach(pages, [](FakePage& page) { page.entry = {.guard = page.entry.guard}; });
}

void FakeMemory::Unmap(pid_t thread, PageRange pages, FakePage::Mapping replacement, bool refused) {
  calls_[thread] = {{thread, HeldCall::Kind::kUnmap, pages}};
  const bool event = AnyRegistered(pages);
  if (!refused) ForEach(pages, [&](FakePage& page) { page = {.mapping = replacement}; });
  if (!refused && !replacement.mapped) on_vacated(pages);
  if (event) {
    ++changing;
    Raise(thread, {kUnmap, pages});
  }
  Return(thread, !refused);
}

// The kernel drops the pages some time after this event has been read.
void FakeMemory::Remove(pid_t thread, PageRange pages) {
  if (!AnyRegistered(pages)) return;
  ++changing;
  Raise(thread, {kRemove, pages});
  Stall();
}

// Until the call returns, no thread can know that a page has been dropped, so a child may have its old bytes.
void FakeMemory::DontNeed(pid_t thread, PageRange pages) {
  calls_[thread] = {{thread, HeldCall::Kind::kAdvise, pages}};
  for (PageRange rest = pages, part; !rest.empty(); rest.begin = part.end) {
    part = FirstMapping(rest);
    ForEach(part, [](FakePage& page) { page.expected.or_zeros = true; });
    Remove(thread, part);
    Clear(part);
  }
  Return(thread);
  ForEach(pages, [](FakePage& page) { page.expected = {}; });
}

void FakeMemory::Drop(PageRange pages) {
  for (; !pages.empty(); pages.begin = std::exchange(dropping_, {}).end) {
    dropping_ = FirstMapping(pages);
    Remove(0, dropping_);
    Clear(dropping_);
  }
}

void FakeMemory::Free(pid_t thread, PageRange pages) {
  calls_[thread] = {{thread, HeldCall::Kind::kAdvise, pages}};
  ForEach(pages, [](FakePage& page) { page.expected.or_zeros = true; });
  Remove(thread, pages);
  ForEach(pages, [](FakePage& page) { page.entry.lazily_freed = page.entry.present && !page.entry.shared; });
  Return(thread);
}

void FakeMemory::Reclaim(PageNumber number) {
  FakePage& page = (*this)[number];
  if (quirks.merges_pages && page.entry.present && !page.entry.shared) page.entry.write_protected = false;
  if (!(*this)[number].entry.lazily_freed) return;
  (*this)[number].entry = {};
  scheduler_.Reach(Situation::kLazilyFreedPageDropped);
}

void FakeMemory::Remap(pid_t thread, PageRange from, PageRange to, bool keep_source, bool fixed) {
  calls_[thread] = {{thread, HeldCall::Kind::kRemap, from, fixed ? to : PageRange()}};
  const PageRange moved{from.begin, from.begin + std::min(from.size(), to.size())};
  const bool replaces = AnyRegistered(to);
  const bool far = AnyRegistered(from);
  const bool shrinks = far && moved != from;
  changing += (replaces ? 1 : 0) + (far ? 1 : 0) + (shrinks ? 1 : 0) + (far && !keep_source ? 1 : 0);
  const auto block = static_cast<uint32_t>(scheduler_.Unique());
  for (PageCount i; i < to.size(); i += 1) {
    FakePage& page = (*this)[to.begin + i];
    page = i < moved.size() ? (*this)[from.begin + i] : FakePage{(*this)[from.begin].mapping};
    page.mapping.block = block;
    page.mapping.in_transit = true;
  }
  ForEach(from,
          [&](FakePage& page) { page = {.mapping = keep_source ? page.mapping : FakePage::Mapping()}; });
  if (!keep_source) on_vacated(from);
  if (replaces) Raise(thread, {kUnmap, to});
  if (far) Raise(thread, {kRemap, quirks.remap_gives_old_length ? from : moved, to.begin});
  if (shrinks) Raise(thread, {kUnmap, {moved.end, from.end}});
  if (far && !keep_source) Raise(thread, {kUnmap, moved});
  Return(thread);
  ForEach(to, [](FakePage& page) { page.mapping.in_transit = false; });
}

std::shared_ptr<FakeMemory> FakeMemory::Fork(bool with_event) {
  auto child = std::make_shared<FakeMemory>(scheduler_, quirks, area().size());
  for (PageNumber number = area().begin; number < area().end; ++number) {
    FakePage& page = (*this)[number];
    FakePage& copy = (*child)[number];
    if (page.mapping.dont_fork) continue;
    // The kernel gives the child its own copy of a pinned page.
    if (!page.mapping.wipe_on_fork) page.entry.shared = page.entry.present && !page.entry.pinned;
    copy = page.mapping.wipe_on_fork ? FakePage{page.mapping} : page;
    if (std::exchange(copy.entry.pinned, false)) copy.entry.frame = NewFrame();
    if (!with_event) copy.mapping.registered = copy.entry.write_protected = copy.entry.marker = false;
  }
  changing += with_event ? 1 : 0;
  return child;
}

void FakeMemory::AnnounceFork(pid_t thread, FakeMemory& child) {
  calls_[thread] = {{thread}};
  Raise(thread, {.kind = kFork, .child = child.OpenUserfault()});
  Return(thread);
}

void FakeMemory::AbandonCalls() {
  Clear(std::exchange(dropping_, {}));
  events_.clear();
  faults_.clear();
  calls_.clear();
  changing = 0;
}

}  // namespace farheap::testing
