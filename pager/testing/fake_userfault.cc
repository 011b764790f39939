#include "pager/testing/fake_userfault.h"

#include "pager/testing/contents.h"

namespace farheap::testing {

// Faults come before events.
Result<size_t> FakeUserfault::Read(std::span<MemoryEvent> events) {
  scheduler_.Preempt();
  size_t count = 0;
  for (auto& [thread, fault] : memory_.faults_) {
    if (count == events.size() || std::exchange(fault.read, true)) continue;
    events[count++] = {.pages = fault.event.pages,
                       .thread = thread,
                       .write = fault.event.write,
                       .write_protected = fault.event.write_protected};
  }
  while (count < events.size() && !memory_.events_.empty()) {
    events[count++] = std::move(memory_.events_.front());
    memory_.events_.pop_front();
    ++memory_.events_read_;
    scheduler_.Preempt();
  }
  return count;
}

// This call does not wait for events to be read.
int FakeUserfault::Register(PageRange pages) {
  scheduler_.Preempt();
  bool any = false;
  bool file = false;
  memory_.ForEach(pages, [&](FakePage& page) {
    any = any || page.mapping.mapped;
    file = file || page.mapping.file;
  });
  if (!any || file || scheduler_.OneIn(memory_.quirks.odds_of_short_call / 8)) {
    scheduler_.Reach(Situation::kRegisterFailed);
    return any && !file ? ENOMEM : EINVAL;
  }
  memory_.ForEach(pages, [](FakePage& page) { page.mapping.registered = page.mapping.mapped; });
  return 0;
}

void FakeUserfault::Fill(Copy& copy) {
  copy.done = 0;
  copy.error = Enter(copy.bytes == nullptr ? copy.pages : OnePage(copy.pages.begin));
  while (copy.error == 0 && copy.done < copy.pages.size()) {
    const PageNumber number = copy.filled().end;
    FakePage& page = memory_[number];
    const bool spares = !memory_.quirks.fill_replaces_guard || copy.bytes == nullptr;
    const bool zero_page = memory_.quirks.fill_replaces_guard && copy.bytes == nullptr;
    if (!page.mapping.registered) {
      copy.error = ENOENT;
    } else if (page.entry.present || (page.entry.guard && spares) || (page.entry.marker && zero_page)) {
      copy.error = EEXIST;
    } else if (scheduler_.OneIn(memory_.quirks.odds_of_short_call)) {
      copy.error = ENOMEM;
    } else {
      Check(!page.known_guard, "no fill replaces a guard page");
      Check(number < memory_.signal_pages() || !copy.by_worker, "no worker fills a signal page");
      const bool zeros = copy.bytes == nullptr || number >= memory_.signal_pages();
      page.entry = {.present = true,
                    .write_protected = !copy.writable,
                    .unused = !zeros,
                    .frame = memory_.NewFrame(),
                    .value = zeros ? 0 : Condense(copy.bytes + copy.done.bytes())};
      copy.done += 1;
    }
  }
  if (copy.bytes != nullptr) ++memory_.fills;
  if (copy.wake) Wake(copy.filled());
}

int FakeUserfault::Protect(PageRange pages) {
  const int error = Enter(pages);
  return error != 0 ? error : memory_.SetProtection(pages, true);
}

int FakeUserfault::Unprotect(PageRange pages, bool wake) {
  if (const int error = Enter(pages); error != 0) return error;
  memory_.SetProtection(pages, false);
  if (wake) Wake(pages);
  return 0;
}

void FakeUserfault::Wake(PageRange pages) {
  ++memory_.wakes;
  std::erase_if(memory_.faults_, [&](const auto& fault) { return pages.Overlaps(fault.second.event.pages); });
}

int FakeUserfault::Poison(PageNumber number) {
  if (!memory_.quirks.can_poison) return EINVAL;
  if (const int error = Enter(OnePage(number)); error != 0) return error;
  if (!memory_[number].entry.empty()) return EEXIST;
  memory_[number].entry.poisoned = true;
  return 0;
}

int FakeUserfault::ZeroIfEmpty(PageNumber number) {
  if (const int error = Enter(OnePage(number)); error != 0) return error;
  if (!memory_[number].entry.empty()) return EEXIST;
  // The page of zeros takes no frame until it is written.
  memory_[number].entry = {.present = true, .shared = true};
  Wake(OnePage(number));
  return 0;
}

bool FakeUserfault::ReadEntries(PageNumber first, std::span<PageEntry> entries) {
  using enum PageEntry;
  scheduler_.Preempt();
  for (size_t i = 0; i < entries.size(); ++i) {
    const FakePage::Entry& entry = memory_[first + PageCount(i)].entry;
    entries[i] = entry.present || entry.poisoned ? kPage
                 : entry.marker                  ? kMarker
                 : entry.guard                   ? kGuard
                                                 : kNone;
  }
  return !memory_.ended && !scheduler_.OneIn(memory_.quirks.odds_of_hidden_entries);
}

bool FakeUserfault::ReadSharing(PageNumber first, std::span<bool> shared) {
  scheduler_.Preempt();
  for (size_t i = 0; i < shared.size(); ++i) {
    const PageNumber number = first + PageCount(i);
    shared[i] =
        memory_.area().Contains(number) && memory_[number].entry.present && memory_[number].entry.shared;
  }
  return !memory_.ended && !scheduler_.OneIn(memory_.quirks.odds_of_hidden_entries);
}

std::optional<PageRange> FakeUserfault::MappingFrom(PageNumber number) {
  scheduler_.Preempt();
  const PageRange area = memory_.area();
  for (PageRange rest = area, part; !rest.empty(); rest.begin = part.end) {
    part = memory_.FirstMapping(rest);
    if (part.end > number && memory_[part.begin].mapping.mapped) return part;
  }
  return PageRange();
}

std::optional<ForkAdvice> FakeUserfault::ReadForkAdvice(PageNumber number) {
  scheduler_.Preempt();
  if (scheduler_.OneIn(2)) return std::nullopt;
  return ForkAdvice{memory_[number].mapping.dont_fork, memory_[number].mapping.wipe_on_fork};
}

std::optional<std::vector<HeldCall>> FakeUserfault::Hold(bool must_find) {
  scheduler_.Preempt();
  const uint64_t odds = memory_.quirks.odds_of_slow_call;
  if (!memory_.Readable() || (must_find && scheduler_.OneIn(odds))) return std::nullopt;
  ++memory_.searches_for_callers;
  std::vector<HeldCall> calls;
  for (auto& [thread, call] : memory_.calls_) {
    if (!memory_.quirks.traceable || call.waits_until <= memory_.events_read_) continue;
    const bool promised = must_find && call.waits_until == memory_.events_read_ + 1;
    if (!promised && scheduler_.OneIn(odds)) continue;
    if (!std::exchange(call.held, true)) calls.push_back(call.arguments);
  }
  return calls;
}

std::optional<bool> FakeUserfault::Worked(pid_t thread) {
  scheduler_.Preempt();
  const auto call = memory_.calls_.find(thread);
  return call != memory_.calls_.end() && call->second.held ? call->second.worked : std::nullopt;
}

// A thread can be let go only once it has stopped.
bool FakeUserfault::Release() {
  bool all = true;
  for (auto& [thread, call] : memory_.calls_) {
    call.held = call.held && !call.worked;
    all = all && !call.held;
  }
  return all;
}

int FakeUserfault::Enter(PageRange pages) {
  scheduler_.Preempt();
  if (memory_.ended) return ESRCH;
  if (memory_.changing > 0) return EAGAIN;
  return memory_[pages.begin].mapping.registered && memory_.FirstMapping(pages) == pages ? 0 : ENOENT;
}

}  // namespace farheap::testing
