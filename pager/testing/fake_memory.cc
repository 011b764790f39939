#include "pager/testing/fake_memory.h"

#include "pager/testing/contents.h"

namespace farheap::testing {

using enum MemoryEvent::Kind;

class FakeMemory::Port final : public MemoryPort {
 public:
  explicit Port(std::shared_ptr<FakeMemory> memory) : owner_(std::move(memory)), memory_(*owner_) {}
  ~Port() override { memory_.id.reset(); }

  uint64_t token() const override { return 1; }
  Status Watch(SpaceId id) override {
    memory_.id = id;
    return {};
  }

  // Faults come before events.
  Result<size_t> Read(std::span<MemoryEvent> events) override {
    memory_.scheduler_.Preempt();
    size_t count = 0;
    for (auto& [thread, fault] : memory_.faults_) {
      if (count == events.size() || std::exchange(fault.read, true)) continue;
      events[count++] = {.pages = fault.event.pages,
                         .thread = thread,
                         .write = fault.event.write,
                         .write_protected = fault.event.write_protected};
    }
    for (; count < events.size() && !memory_.events_.empty(); ++memory_.events_read_) {
      events[count++] = std::move(memory_.events_.front());
      memory_.events_.pop_front();
      memory_.scheduler_.Preempt();
    }
    return count;
  }

  int Register(PageRange pages) override {
    memory_.ForEach(pages, [](FakePage& page) { page.mapping.registered = page.mapping.mapped; });
    return 0;
  }

  void Fill(Copy& copy) override {
    copy.done = 0;
    copy.error = Enter(copy.one_mapping ? copy.pages : OnePage(copy.pages.begin));
    while (copy.error == 0 && copy.done < copy.pages.size()) {
      const PageNumber number = copy.filled().end;
      FakePage& page = memory_[number];
      if (!page.mapping.registered) {
        copy.error = ENOENT;
      } else if (page.present || (page.guard && !memory_.quirks.fill_replaces_guard)) {
        copy.error = EEXIST;
      } else if (memory_.scheduler_.OneIn(memory_.quirks.odds_of_short_call)) {
        copy.error = ENOMEM;
      } else {
        Check(!page.announced_guard, "no fill replaces a guard page");
        const bool zeros = copy.bytes == nullptr || number >= memory_.signal_pages();
        page = {.mapping = page.mapping,
                .present = true,
                .write_protected = !copy.writable,
                .unused = !zeros,
                .value = zeros ? 0 : Condense(copy.bytes + copy.done.bytes())};
        copy.done += 1;
      }
    }
    if (copy.bytes != nullptr) ++memory_.fills;
    if (copy.wake) Wake(copy.filled());
  }

  void FillInParallel(std::span<Copy> copies) override {
    for (Copy& copy : copies) Fill(copy);
  }
  int Protect(PageRange pages) override { return SetProtection(pages, true); }
  int Unprotect(PageRange pages, bool wake) override {
    const int error = SetProtection(pages, false);
    if (error == 0 && wake) Wake(pages);
    return error;
  }
  void Wake(PageRange pages) override {
    std::erase_if(memory_.faults_,
                  [&](const auto& fault) { return pages.Overlaps(fault.second.event.pages); });
  }

  int Poison(PageNumber number) override {
    if (!memory_.quirks.can_poison) return EINVAL;
    if (const int error = Enter(OnePage(number)); error != 0) return error;
    FakePage& page = memory_[number];
    if (page.present || page.marker || page.guard || page.poisoned) return EEXIST;
    page.poisoned = true;
    return 0;
  }

  int FindMapping(PageRange pages) override { return Enter(pages); }
  int ZeroIfEmpty(PageNumber number) override {
    if (const int error = Enter(OnePage(number)); error != 0) return error;
    FakePage& page = memory_[number];
    if (page.present || page.marker || page.guard || page.poisoned) return EEXIST;
    page = {.mapping = page.mapping, .present = true};
    Wake(OnePage(number));
    return 0;
  }
  bool FindPresent(PageNumber first, std::span<uint8_t> present) override {
    for (size_t i = 0; i < present.size(); ++i) present[i] = memory_[first + PageCount(i)].present ? 1 : 0;
    return !memory_.scheduler_.OneIn(4);
  }
  bool KillWithPager(pid_t /*thread*/, PageNumber /*token_page*/) override {
    return memory_.killed_with_pager;
  }

 private:
  // The checks with which each call starts.
  int Enter(PageRange pages) {
    memory_.scheduler_.Preempt();
    if (memory_.ended) return ESRCH;
    if (memory_.changing > 0) return EAGAIN;
    return memory_[pages.begin].mapping.registered && memory_.FirstMapping(pages) == pages ? 0 : ENOENT;
  }

  int SetProtection(PageRange pages, bool on) {
    const int error = Enter(pages);
    if (error == 0)
      memory_.ForEach(pages, [&](FakePage& page) {
        page.write_protected = on && page.present;
        page.marker = on && !page.present && !page.guard && memory_.quirks.can_move;
      });
    return error;
  }

  std::shared_ptr<FakeMemory> owner_;
  FakeMemory& memory_;
};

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

std::unique_ptr<MemoryPort> FakeMemory::OpenUserfault() { return std::make_unique<Port>(shared_from_this()); }

bool FakeMemory::Readable() const {
  return !events_.empty() ||
         std::ranges::any_of(faults_, [](const auto& fault) { return !fault.second.read; });
}

FakeMemory::Access FakeMemory::Try(pid_t thread, PageNumber number, bool write) {
  FakePage& page = (*this)[number];
  if (!page.mapping.mapped || page.guard || page.poisoned || (write && page.mapping.read_only))
    return Access::kSignalled;
  if (page.mapping.registered && (!page.present || (write && page.write_protected))) {
    faults_[thread] = {{.pages = OnePage(number), .write = write, .write_protected = page.present}};
    return Access::kFaulted;
  }
  page.present = true;
  if (std::exchange(page.unused, false)) ++fetched_pages_used;
  page.shared = page.shared && !write;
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

// The caller has counted the event in `changing`.
void FakeMemory::Raise(MemoryEvent event) {
  events_.push_back(std::move(event));
  scheduler_.WaitUntil([this, own = events_read_ + events_.size()] { return events_read_ >= own; });
  --changing;
  scheduler_.Preempt();
}

void FakeMemory::Clear(PageRange pages) {
  ForEach(pages, [](FakePage& page) {
    page = {.mapping = page.mapping, .guard = page.guard, .announced_guard = page.announced_guard};
  });
}

void FakeMemory::Unmap(PageRange pages, FakePage::Mapping replacement, bool refused) {
  const bool event = AnyRegistered(pages);
  if (!refused) ForEach(pages, [&](FakePage& page) { page = {.mapping = replacement}; });
  if (!event) return;
  ++changing;
  scheduler_.Preempt();
  Raise({kUnmap, pages});
}

void FakeMemory::DontNeed(PageRange pages) {
  for (PageRange part; !pages.empty(); pages.begin = part.end) {
    part = FirstMapping(pages);
    dropping_.push_back(part);
    if (AnyRegistered(part)) {
      ++changing;
      Raise({kRemove, part});
    }
    std::erase(dropping_, part);
    Clear(part);
  }
}

void FakeMemory::Free(PageRange pages) {
  if (!AnyRegistered(pages)) return;
  ++changing;
  Raise({kRemove, pages});
}

void FakeMemory::Remap(PageRange from, PageRange to, bool keep_source) {
  const PageRange moved{from.begin, from.begin + to.size()};
  const bool replaces = AnyRegistered(to);
  const bool far = AnyRegistered(from);
  const bool shrinks = far && moved != from;
  changing += (replaces ? 1 : 0) + (far ? 1 : 0) + (shrinks ? 1 : 0) + (far && !keep_source ? 1 : 0);
  for (PageCount i; i < to.size(); i += 1) (*this)[to.begin + i] = (*this)[from.begin + i];
  ForEach(from,
          [&](FakePage& page) { page = {.mapping = keep_source ? page.mapping : FakePage::Mapping()}; });
  if (replaces) Raise({kUnmap, to});
  if (far) Raise({kRemap, quirks.remap_gives_old_length ? from : moved, to.begin});
  if (shrinks) Raise({kUnmap, {moved.end, from.end}});
  if (far && !keep_source) Raise({kUnmap, moved});
}

std::shared_ptr<FakeMemory> FakeMemory::Fork(bool with_event) {
  auto child = std::make_shared<FakeMemory>(scheduler_, quirks, area().size());
  for (PageNumber number = area().begin; number < area().end; ++number) {
    FakePage& page = (*this)[number];
    FakePage& copy = (*child)[number];
    if (page.mapping.dont_fork) continue;
    // The kernel gives the child its own copy of a pinned page.
    if (!page.mapping.wipe_on_fork) page.shared = page.present && !page.pinned;
    copy = page.mapping.wipe_on_fork ? FakePage{page.mapping} : page;
    copy.pinned = false;
    if (!with_event) copy.mapping.registered = copy.write_protected = copy.marker = false;
  }
  changing += with_event ? 1 : 0;
  return child;
}

void FakeMemory::AnnounceFork(FakeMemory& child) { Raise({.kind = kFork, .child = child.OpenUserfault()}); }

void FakeMemory::AbandonCalls() {
  for (const PageRange pages : std::exchange(dropping_, {})) Clear(pages);
  events_.clear();
  faults_.clear();
  changing = 0;
}

}  // namespace farheap::testing
