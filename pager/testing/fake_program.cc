#include "pager/testing/fake_program.h"

#include "common/base/format.h"
#include "pager/testing/world.h"

namespace farheap::testing {

using enum RequestKind;
using Lock = FakePreload::Lock;
using MappingCall = Lock::MappingCall;
using std::chrono::microseconds;

FakeProgram::FakeProgram(World& world, FakeProcess& process)
    : world_(world),
      scheduler_(world.scheduler),
      process_(process),
      memory_(process.memory()),
      preload_(process.preload()),
      uses_(memory_.area().size().value()) {
  memory_.on_vacated = [this](PageRange pages) {
    for (PageNumber number = pages.begin; number < pages.end; ++number) UseOf(number).owner = 0;
    last_vacated_ = pages;
  };
}

PageRange FakeProgram::RandomRange(PageCount longest) {
  const PageNumber first = FakeMemory::kFirstPage + PageCount(scheduler_.Below(uses_.size()));
  return memory_.area().Clip({first, first + PageCount(1 + scheduler_.Below(longest.value()))});
}

bool FakeProgram::InCall() const {
  return preload_.locked || memory_.changing > 0 ||
         std::ranges::any_of(uses_, [](const Use& use) { return use.owner != 0; });
}

bool FakeProgram::Claim(pid_t thread, PageRange pages) {
  if (pages.empty() || pages.Clip(memory_.area()) != pages) return false;
  const std::span<Use> uses(&UseOf(pages.begin), pages.size().value());
  if (std::ranges::any_of(uses, [](const Use& use) { return use.owner != 0 || use.visitors > 0; }))
    return false;
  std::ranges::fill(uses, Use{thread});
  return true;
}

PageRange FakeProgram::FirstBlock(PageRange pages) {
  const auto as_made = [&](PageNumber number) {
    FakePage::Mapping mapping = memory_[number].mapping;
    mapping.registered = false;
    return std::tuple(mapping, mapping.block, mapping.in_transit);
  };
  PageRange block = OnePage(pages.begin);
  while (block.end < pages.end && as_made(block.end) == as_made(block.begin)) ++block.end;
  return block;
}

void FakeProgram::Step(pid_t thread) {
  if (scheduler_.OneIn(8)) memory_.Reclaim(RandomRange(1).begin);
  PageRange pages =
      !last_used_.empty() && scheduler_.OneIn(3) ? last_used_ : RandomRange(scheduler_.OneIn(6) ? 150 : 24);
  // The hardest calls are those on pages that have just left without a marker.
  const bool aimed = !memory_.last_unmarked.empty() && !scheduler_.OneIn(4);
  if (aimed) pages = memory_.last_unmarked;
  if (aimed && scheduler_.OneIn(2)) pages = memory_.area().Clip({pages.begin - 1, pages.begin + 1});
  if (scheduler_.OneIn(5)) memory_.last_unmarked = {};
  last_used_ = pages;
  if (!aimed && !scheduler_.OneIn(world_.odds_of_call)) return Access(thread, pages, scheduler_.OneIn(2));
  const Caller caller{thread, !world_.mode.has_preload || (world_.mode.finds && scheduler_.OneIn(3))};
  const Call call = world_.calls[scheduler_.Below(world_.calls.size())];
  if (aimed && pages.Overlaps(last_vacated_) && std::ranges::count(world_.calls, Call::kRegrow) > 0) {
    if (Claim(thread, OnePage(last_vacated_.begin - 1))) GrowOver(caller, last_vacated_);
  } else if (Claim(thread, pages)) {
    aimed&& scheduler_.OneIn(2) ? MakeHardCall(caller, pages) : Make(call, caller, pages);
  }
  for (Use& use : uses_) {
    if (use.owner == thread) use = {.visitors = use.visitors};
  }
}

void FakeProgram::Access(pid_t thread, PageRange pages, bool write) {
  for (PageNumber number = pages.begin; number < pages.end; ++number) {
    Use& use = UseOf(number);
    if (use.owner != 0 && use.owner != thread && (write || !use.owner_discards)) continue;
    ++use.visitors;
    AccessPage(thread, number, write);
    --use.visitors;
  }
}

void FakeProgram::AccessPage(pid_t thread, PageNumber number, bool write) {
  const FakePage before = memory_[number];
  write = write && !before.mapping.read_only;
  if (!before.mapping.mapped || before.mapping.in_transit) return;
  const bool touched = memory_.Touch(thread, number, write);
  // `farheap fetch` makes a lost page raise SIGBUS.
  if (!touched && (process_.orphaned() || (!world_.mode.traceable && memory_[number].entry.poisoned))) return;
  Check(touched != before.entry.guard, "a page raises a signal just if it is a guard");
  if (!touched) return;
  FakePage& page = memory_[number];
  if (!page.expected.Allows(page.entry.value))
    FailCheck(
        Format("page {:#x} holds {}; it holds {}", Index(number), page.expected.value, page.entry.value));
  if (!write) return;
  page.entry.value = scheduler_.OneIn(8) ? 0 : scheduler_.Unique();
  page.expected = {page.entry.value};
  if (before.entry.shared && page.mapping.registered && !page.mapping.was_kept_local)
    world_.CheckCopyIsCharged(memory_, number);
}

void FakeProgram::Make(Call call, Caller caller, PageRange pages) {
  const PageRange block = FirstBlock(pages);
  const FakePage::Mapping mapping = memory_[pages.begin].mapping;
  // A child knows nothing of a mapping that was in transit at its fork, and can only replace it.
  bool unknown = false;
  memory_.ForEach(pages, [&](FakePage& page) { unknown = unknown || page.mapping.in_transit; });
  if (!mapping.mapped || mapping.file || unknown) return Unmap(caller, pages, true);
  switch (call) {
    case Call::kUnmap:
      return Unmap(caller, pages, !scheduler_.OneIn(3));
    case Call::kMove:
      return Move(caller, block);
    case Call::kRegrow:
      return Grow(caller, block);
    case Call::kDiscard:
      return Discard(caller, pages, false);
    case Call::kFree:
      // The preload turns MADV_FREE into MADV_DONTNEED.
      return Discard(caller, block, caller.raw);
    case Call::kProtect:
      return Protect(caller, block, scheduler_.OneIn(2));
    case Call::kPin:
      return Pin(caller, block);
    case Call::kAdvise:
      return scheduler_.OneIn(3) ? Guard(caller, block) : AdviseOnForks(caller, block);
    case Call::kRequest:
      return Request(caller.thread, block);
    case Call::kFork:
      return Fork(caller);
  }
}

// For pages without a marker: calls after which no neighbour can show what has become of them.
void FakeProgram::MakeHardCall(Caller caller, PageRange pages) {
  const auto may_make = [&](Call call) { return std::ranges::count(world_.calls, call) > 0; };
  const FakePage::Mapping mapping = memory_[pages.begin].mapping;
  if (!mapping.mapped || mapping.file || mapping.in_transit) return;
  if (may_make(Call::kFork) && may_make(Call::kProtect) && world_.HasRoomForProcess()) {
    Protect(caller, FirstBlock(pages), !mapping.read_only);
    Fork(caller);
  } else if (may_make(Call::kUnmap)) {
    Unmap(caller, FirstBlock(pages), false);
  }
}

// Nothing could show whether the child has the unmarked page, or the mapping that has grown in its place.
void FakeProgram::Fork(Caller caller) {
  if (!world_.MayHaveOpenBatch(memory_)) grown_over_unmarked_ = {};
  if (grown_over_unmarked_.empty()) process_.Fork(caller.thread, caller.raw);
}

bool FakeProgram::IsUnsettledGrowth(PageRange pages) const {
  return world_.MayHaveOpenBatch(memory_) && pages.Overlaps(grown_over_unmarked_);
}

// Growth hides that a call has vacated the address, but the pager can tell no more than before.
bool FakeProgram::MayUnmap(PageRange pages) const {
  return !world_.HasVacatedUnmarkedPage(memory_, pages) && !IsUnsettledGrowth(pages);
}

// Also mmap(MAP_FIXED).
void FakeProgram::Unmap(Caller caller, PageRange pages, bool replaces) {
  const bool refused =
      scheduler_.OneIn(pages == memory_.last_unmarked ? 2 : 6) && world_.MayRefuseUnmap(memory_, pages);
  const bool file = replaces && pages.size() < 8 && scheduler_.OneIn(8);
  {
    const Lock lock(preload_, !caller.raw, MappingCall{pages});
    if (!MayUnmap(pages)) return;
    bool had_far = false;
    memory_.ForEach(pages, [&](FakePage& page) { had_far = had_far || page.mapping.far; });
    const bool far = replaces && !file && !caller.raw && preload_.HasAgent() && !scheduler_.OneIn(8);
    const auto block = static_cast<uint32_t>(replaces ? scheduler_.Unique() : 0);
    memory_.Unmap(caller.thread, pages, {.mapped = replaces, .file = file, .block = block, .far = far},
                  refused);
    if (refused && !caller.raw && had_far) {
      if (preload_.Ask(caller.thread, kUnmapRefused, pages) != 0) preload_.CatchUp(caller.thread);
    }
    if (!refused && far) preload_.Ask(caller.thread, kTrack, pages);
    if (!refused && replaces && caller.raw && world_.mode.has_preload)
      scheduler_.Reach(Situation::kReportedAndFoundMemory);
  }
  if (replaces && scheduler_.OneIn(2)) Access(caller.thread, pages, true);
}

// Without an agent, the preload lets the pager catch up before each mremap. It refuses growth where the pager
// may still have pages that a fork left out.
bool FakeProgram::MayGrow(Caller caller) {
  if (caller.raw || preload_.HasAgent()) return true;
  preload_.CatchUp(caller.thread);
  return !preload_.has_unreported_holes;
}

void FakeProgram::NoteGrowth(Caller caller, PageRange grown) {
  if (caller.raw || grown.empty() || !memory_[grown.begin].mapping.far) return;
  preload_.Ask(caller.thread, kGrown, grown);
  preload_.ReportAdvice(caller.thread, grown);
}

void FakeProgram::Move(Caller caller, PageRange from) {
  const bool keep_source = scheduler_.OneIn(6);
  PageRange to = !last_vacated_.empty() && scheduler_.OneIn(2) ? last_vacated_ : RandomRange(1);
  const PageCount other_size(1 + scheduler_.Below(from.size().value() + 4));
  to.end = to.begin + (keep_source || scheduler_.OneIn(2) ? from.size() : other_size);
  if (!Claim(caller.thread, to)) return;
  const Lock lock(preload_, !caller.raw, MappingCall{from, to});
  if (!MayGrow(caller) && to.size() > from.size()) return;
  if (!MayUnmap(to) || IsUnsettledGrowth(from)) return;
  Check(memory_.FirstMapping(from) == from, "what the program made as one mapping can be remapped");
  const bool far = memory_[from.begin].mapping.far;
  const bool free = !memory_[to.begin].mapping.mapped && memory_.FirstMapping(to) == to;
  memory_.Remap(caller.thread, from, to, keep_source, !free || scheduler_.OneIn(4));
  if (!caller.raw && far) preload_.CatchUp(caller.thread);
  NoteGrowth(caller, {to.begin + from.size(), to.end});
  last_used_ = to;
}

// Grows a mapping in place, which raises no event: over its own end, which it first unmaps, or over addresses
// that another thread has just freed.
void FakeProgram::Grow(Caller caller, PageRange pages) {
  PageRange tail = last_vacated_;
  const PageRange kept{tail.begin - 1, tail.begin};
  if (tail.empty() || scheduler_.OneIn(2) || !Claim(caller.thread, kept)) {
    tail = {pages.begin + 1 + PageCount(scheduler_.Below(pages.size().value())), pages.end};
    if (tail.empty()) return;
    const Lock lock(preload_, !caller.raw, MappingCall{tail});
    memory_.Unmap(caller.thread, tail, {}, false);
  }
  GrowOver(caller, tail);
}

void FakeProgram::GrowOver(Caller caller, PageRange tail) {
  const Lock lock(preload_, !caller.raw, MappingCall());
  if (!MayGrow(caller) || !Claim(caller.thread, tail)) return;
  const FakePage::Mapping mapping = memory_[tail.begin - 1].mapping;
  bool free = mapping.mapped && !mapping.in_transit;
  memory_.ForEach(tail, [&](FakePage& page) { free = free && !page.mapping.mapped; });
  if (!free) return;
  if (world_.HasVacatedUnmarkedPage(memory_, tail)) {
    // The pager holds no caller of a program that has made all its calls through the preload so far.
    if (caller.raw && !world_.job.SpaceOf(memory_).habits().makes_unannounced_calls()) return;
    grown_over_unmarked_ = tail;
  }
  memory_.ForEach(tail, [&](FakePage& page) { page = {mapping}; });
  NoteGrowth(caller, tail);
  last_used_ = {tail.begin - 1, tail.end};
}

void FakeProgram::Discard(Caller caller, PageRange pages, bool lazily) {
  const Lock lock(preload_, !caller.raw, MappingCall{.discarded = pages});
  for (PageNumber number = pages.begin; number < pages.end; ++number) UseOf(number).owner_discards = true;
  lazily ? memory_.Free(caller.thread, pages) : memory_.DontNeed(caller.thread, pages);
}

void FakeProgram::Protect(Caller caller, PageRange pages, bool read_only) {
  const Lock lock(preload_, !caller.raw);
  if (read_only && !caller.raw && preload_.agent) ++preload_.agent->channel().protections;
  memory_.ForEach(pages, [&](FakePage& page) { page.mapping.read_only = read_only; });
}

// A device writes to the page some time after it was pinned.
void FakeProgram::Pin(Caller caller, PageRange pages) {
  FakePage& page = memory_[pages.begin];
  if (!memory_.quirks.can_move || !memory_.Touch(caller.thread, pages.begin, true)) return;
  page.entry.pinned = true;
  if (scheduler_.OneIn(2)) Protect({caller.thread, !world_.mode.has_preload}, pages, true);
  scheduler_.Sleep(microseconds(scheduler_.Below(30'000)));
  Check(std::exchange(page.entry.pinned, false), "a pinned page stays");
  page.expected = {page.entry.value = scheduler_.Unique()};
}

void FakeProgram::AdviseOnForks(Caller caller, PageRange pages) {
  const Lock lock(preload_, !caller.raw);
  const bool reports = !caller.raw && memory_[pages.begin].mapping.far;
  if (reports && !preload_.HasAgent()) return;
  const bool on = scheduler_.OneIn(2);
  const bool wipe = scheduler_.OneIn(2);
  memory_.ForEach(pages,
                  [&](FakePage& page) { (wipe ? page.mapping.wipe_on_fork : page.mapping.dont_fork) = on; });
  if (reports)
    preload_.Ask(caller.thread, wipe ? (on ? kWipeOnFork : kKeepOnFork) : (on ? kDontFork : kDoFork), pages);
}

void FakeProgram::Guard(Caller caller, PageRange pages) {
  const Lock lock(preload_, !caller.raw, MappingCall());
  const bool reports = !caller.raw && memory_[pages.begin].mapping.far;
  if (reports && !preload_.HasAgent()) return;
  if (!reports && !world_.MayGuardUnseen(memory_, pages.begin)) return;
  const bool on = scheduler_.OneIn(2);
  if (on) pages = OnePage(pages.begin);
  const auto guard = [&](FakePage& page) {
    if (on || page.entry.guard) page = {.mapping = page.mapping, .entry = {.guard = on}};
  };
  memory_.ForEach(pages, guard);
  if (reports) preload_.Ask(caller.thread, on ? kGuard : kUnguard, pages);
  memory_.ForEach(pages, guard);
  memory_.ForEach(pages, [&](FakePage& page) { page.known_guard = on; });
}

void FakeProgram::Request(pid_t thread, PageRange pages) {
  if (!memory_[pages.begin].mapping.far) return;
  constexpr std::pair<RequestKind, RequestKind> kPairs[] = {
      {kPin, kUnpin},          {kPinStack, kUnpinStack},      {kHoldLocal, kReleaseHold},
      {kPause, kResume},       {kPrefetch, kCount},           {kEvict, kPrefetch},
      {kEvict, kWatchThreads}, {kMarkDirty, kWriteStatistics}};
  const auto [first, second] = kPairs[scheduler_.Below(std::size(kPairs))];
  {
    const Lock lock(preload_, true);
    if (preload_.HasAgent() && scheduler_.OneIn(12)) {
      preload_.Ask(thread, kRetire);
      scheduler_.WaitUntil([this] { return preload_.agent->gone; });
      return process_.Attach(thread, false);
    }
    preload_.Ask(thread, scheduler_.OneIn(300) ? kKeepLocal : first, pages);
  }
  scheduler_.Sleep(microseconds(scheduler_.Below(2000)));
  const Lock lock(preload_, true);
  preload_.Ask(thread, second, pages);
}

}  // namespace farheap::testing
