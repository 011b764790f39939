#include "pager/testing/fake_process.h"

#include "common/base/format.h"
#include "pager/testing/world.h"

namespace farheap::testing {

using enum RequestKind;

// The preload's lock, and for a mapping call its count in the channel.
class FakeProcess::Lock {
 public:
  explicit Lock(FakeProcess& process, bool mapping_call = false) : process_(process) {
    process.scheduler_.WaitUntil([&] { return !process.locked_; });
    process.locked_ = process.in_call_ = true;
    Count(mapping_call ? 1 : 0);
  }
  ~Lock() {
    Count(0);
    process_.locked_ = process_.in_call_ = false;
  }

 private:
  void Count(uint32_t calls) {
    process_.scheduler_.Preempt();
    if (process_.agent_ && !process_.world_.has_no_preload) process_.agent_->channel().mapping_calls = calls;
  }

  FakeProcess& process_;
};

FakeProcess::FakeProcess(World& world, std::shared_ptr<FakeMemory> memory)
    : world_(world),
      scheduler_(world.scheduler),
      memory_(std::move(memory)),
      shadow_(memory_->area().size().value()),
      claimed_(shadow_.size()) {
  memory_->killed_with_pager = !scheduler_.OneIn(4);
}

void FakeProcess::StartFirst() {
  memory().ForEach(memory().area(), [](FakePage& page) { page.mapping.mapped = true; });
  scheduler_.Spawn(this, [this] {
    for (int i = 0; i < 30; ++i) Access(1, RandomRange(1).begin, true);
    TrackAll(1);
    StartThreads();
  });
}

void FakeProcess::TrackAll(pid_t thread) {
  Attach(thread, forked_);
  if (world_.has_no_preload) return;
  for (PageRange rest = memory().area(), part; !rest.empty(); rest.begin = part.end) {
    part = memory().FirstMapping(rest);
    const FakePage::Mapping mapping = memory()[part.begin].mapping;
    if (!mapping.mapped) continue;
    memory().ForEach(part, [](FakePage& page) { page.announced_guard = false; });
    for (const RequestKind kind : {kTrack, kAdopt}) Ask(thread, kind, part);
  }
  ReportAdvice(thread);
}

void FakeProcess::ReportAdvice(pid_t thread) {
  for (PageNumber number = memory().area().begin; number < memory().area().end; ++number) {
    if (memory()[number].mapping.wipe_on_fork) Ask(thread, kWipeOnFork, OnePage(number));
    if (memory()[number].guard) Ask(thread, kGuard, OnePage(number));
  }
}

// Does what the pager's finder does. The program runs between the look and the report.
void FakeProcess::FindMappings() {
  const auto listens = [this] { return HasAgent() && memory().id && !world_.pager_running; };
  std::vector<FoundMapping> mappings;
  for (PageRange rest = memory().area(), part; !rest.empty(); rest.begin = part.end) {
    part = memory().FirstMapping(rest);
    if (memory()[part.begin].mapping.mapped) mappings.push_back({part});
  }
  found_ = std::move(mappings);
  if (listens()) removals_ = world_.job.SpaceOf(memory()).removals();
  scheduler_.WaitUntil([this] { return !memory().dropping(); });
  scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(300)));
  has_found_ = true;
  scheduler_.WaitUntil([this] { return !has_found_; });
  scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(3000)));
}

void FakeProcess::StartThreads() {
  if (world_.has_no_preload) {
    scheduler_.Spawn(this, [this] {
      while (true) FindMappings();
    });
  }
  for (pid_t thread = 2 + static_cast<pid_t>(scheduler_.Below(3)); thread >= 2; --thread) {
    scheduler_.Spawn(this, [this, thread] {
      while (true) {
        step_began_[thread] = scheduler_.now();
        Step(thread);
        scheduler_.Sleep(std::chrono::microseconds(scheduler_.OneIn(200) ? 60'000 : 0));
      }
    });
  }
}

Time FakeProcess::oldest_step() const {
  Time oldest = scheduler_.now();
  for (const auto& [thread, began] : step_began_) oldest = std::min(oldest, began);
  return oldest;
}

void FakeProcess::Kill(bool leaves_child) {
  scheduler_.Kill(this);
  step_began_.clear();
  memory().AbandonCalls();
  alive_ = wants_agent_ = false;
  if (agent_) agent_->gone = true;
  orphaned_ = leaves_child && agent_ && !detached_ && !in_call_ && memory().quirks.can_poison;
  memory().ended = !orphaned_;
  if (!orphaned_) return;
  scheduler_.Spawn(this, [this] {
    step_began_[1] = scheduler_.now();
    AccessAll(1, memory().area(), false);
    step_began_.clear();
    memory().ended = true;
  });
}

bool FakeProcess::ServeAgentCalls() {
  if (!NeedsPager()) return false;
  Engine& engine = world_.job.engine;
  if (agent_) agent_->wakes_pager = false;
  if (agent_ && agent_->gone && !std::exchange(detached_, true) && memory().id)
    engine.DetachAgent(world_.job.SpaceOf(memory()));
  if (std::exchange(has_found_, false) && HasAgent() && memory().id) {
    engine.OnFound(world_.job.SpaceOf(memory()), found_, {});
    engine.OnRemovalsOver(world_.job.SpaceOf(memory()), removals_);
  }
  if (!wants_agent_) return true;
  if (!memory().id) world_.job.Add(memory());
  world_.job.SpaceOf(memory()).parent = parent_;
  if (world_.has_no_preload) world_.job.SpaceOf(memory()).NoteInjected();
  agent_ = std::make_shared<FakeAgent>(scheduler_, memory(), world_.has_no_preload ? never_locked_ : locked_);
  // A pager that follows forks has CAP_SYS_PTRACE.
  agent_->unreadable = !world_.follows_forks && scheduler_.OneIn(2);
  engine.AttachAgent(world_.job.SpaceOf(memory()), agent_->Connect(), forked_);
  scheduler_.Spawn(this, [agent = agent_] { agent->Serve(); });
  wants_agent_ = detached_ = false;
  return true;
}

void FakeProcess::Attach(pid_t thread, bool forked) {
  if (memory().id) memory().Touch(thread, memory().signal_pages() + int{kTokenPage}, false);
  forked_ = forked;
  wants_agent_ = true;
  scheduler_.WaitUntil([this] { return !wants_agent_; });
}

void FakeProcess::Ask(pid_t thread, RequestKind kind, PageRange pages) {
  if (!HasAgent() || world_.has_no_preload) return;
  if (kind == kPin || kind == kPinStack)
    memory().ForEach(pages, [](FakePage& page) { page.mapping.was_kept_local = true; });
  Mailbox& mailbox = agent_->channel().mailbox;
  mailbox.kind = kind;
  mailbox.addresses = {AddressOf(pages.begin), AddressOf(pages.end)};
  mailbox.open = true;
  for (int rings = 0; mailbox.open && !agent_->channel().closed; ++rings) {
    Check(rings < 1000, "one of the doorbells faults");
    memory().Touch(thread, memory().signal_pages() + PageCount(kFirstDoorbell + rings_++ % 2), true);
  }
}

void FakeProcess::CatchUp(pid_t thread) {
  if (world_.has_no_preload) return;
  for (const int doorbell : {kFirstDoorbell, kSecondDoorbell})
    memory().Touch(thread, memory().signal_pages() + doorbell, true);
}

bool FakeProcess::Claim(PageRange pages) {
  const auto first =
      claimed_.begin() + static_cast<ptrdiff_t>((pages.begin - FakeMemory::kFirstPage).value());
  const auto count = static_cast<ptrdiff_t>(pages.size().value());
  if (pages.end > memory().area().end || std::count(first, first + count, true) > 0) return false;
  std::fill_n(first, count, true);
  return true;
}

void FakeProcess::Unclaim(PageRange pages) {
  std::fill_n(claimed_.begin() + static_cast<ptrdiff_t>((pages.begin - FakeMemory::kFirstPage).value()),
              pages.size().value(), false);
}

PageRange FakeProcess::RandomRange(PageCount longest) {
  const PageNumber first = FakeMemory::kFirstPage + PageCount(scheduler_.Below(shadow_.size()));
  return memory().area().Clip({first, first + PageCount(1 + scheduler_.Below(longest.value()))});
}

void FakeProcess::ExpectZeros(PageRange pages) {
  std::fill_n(&Expected(pages.begin), pages.size().value(), 0);
}

void FakeProcess::Step(pid_t thread) {
  const PageRange pages = RandomRange(scheduler_.OneIn(6) ? 150 : 24);
  if (!scheduler_.OneIn(world_.odds_of_call)) {
    const bool write = scheduler_.OneIn(2);
    for (PageNumber number = pages.begin; number < pages.end; ++number) {
      if (!Claim(OnePage(number))) continue;
      Access(thread, number, write);
      Unclaim(OnePage(number));
    }
    return;
  }
  if (!Claim(pages)) return;
  const PageRange mapping = memory().FirstMapping(pages);
  const bool mapped = memory()[pages.begin].mapping.mapped;
  const uint64_t choice = scheduler_.Below(16);
  if (choice < 4 || !mapped) {
    Unmap(thread, pages);
    if (scheduler_.OneIn(2)) AccessAll(thread, pages, true);
  } else if (choice < 5 && world_.has_no_preload && !memory()[pages.begin].mapping.read_only) {
    {
      const Lock lock(*this, true);
      memory().Free(mapping);
      // Each page now holds what it held, or zeros, until it is written. A fork waits for that.
      for (PageNumber number = mapping.begin; number < mapping.end; ++number) {
        if (!memory().Touch(thread, number, true)) continue;
        Check(memory()[number].value == 0 || memory()[number].value == Expected(number),
              "a freed page is as it was, or zeros");
        memory()[number].value = Expected(number) = ++world_.last_value;
      }
    }
  } else if (choice < 6) {
    const Lock lock(*this, true);
    if (agent_ && !scheduler_.OneIn(20)) {
      agent_->channel().discard_begin = AddressOf(pages.begin);
      agent_->channel().discard_end = AddressOf(pages.end);
    }
    memory().DontNeed(pages);
    ExpectZeros(pages);
  } else if (choice < 8) {
    Move(thread, mapping);
  } else if (choice < 9) {
    Grow(thread, mapping);
  } else if (choice < 10) {
    Protect(mapping, scheduler_.OneIn(2));
  } else if (choice < 11) {
    Pin(thread, mapping);
  } else if (choice < 13) {
    Advise(thread, mapping);
  } else if (choice < 15) {
    Request(thread, mapping);
  } else {
    Fork(thread);
  }
  Unclaim(pages);
}

void FakeProcess::Access(pid_t thread, PageNumber number, bool write) {
  const FakePage before = memory()[number];
  write = write && !before.mapping.read_only;
  if (!before.mapping.mapped) return;
  const bool touched = memory().Touch(thread, number, write);
  if (!touched && orphaned_) return;
  Check(touched != before.guard, "a page raises a signal just if it is a guard");
  if (!touched) return;
  FakePage& page = memory()[number];
  if (page.value != Expected(number))
    FailCheck(Format("page {:#x} holds {}; it holds {}", Index(number), Expected(number), page.value));
  if (!write) return;
  page.value = Expected(number) = scheduler_.OneIn(8) ? 0 : ++world_.last_value;
  if (before.shared && !page.mapping.was_kept_local) CheckCopyIsCharged(number);
}

void FakeProcess::CheckCopyIsCharged(PageNumber number) {
  // The pager may be in the middle of a change, or not have heard of the sharing yet.
  if (world_.pager_running || !world_.follows_forks || world_.has_no_preload || !memory().id ||
      memory().changing > 0)
    return;
  const AddressSpace& space = world_.job.SpaceOf(memory());
  const Page* own = space.pages().Find(number);
  if (Forks::HasWork(space) || space.Unsettled() || own == nullptr || !own->is(PageState::kResident)) return;
  for (const AddressSpace* other : world_.job.engine.spaces().all()) {
    const Page* page = other != &space ? other->pages().Find(number) : nullptr;
    Check(page == nullptr || !page->has_frame() || page->frame() != own->frame(),
          "a copy on write is charged");
  }
}

void FakeProcess::AccessAll(pid_t thread, PageRange pages, bool write) {
  for (PageNumber number = pages.begin; number < pages.end; ++number) Access(thread, number, write);
}

// Also mmap(MAP_FIXED), of far memory or not.
void FakeProcess::Unmap(pid_t thread, PageRange pages) {
  const bool refused = scheduler_.OneIn(4);
  const bool replaces = !scheduler_.OneIn(3);
  const bool unreported = world_.makes_raw_calls && !replaces && scheduler_.OneIn(2);
  const Lock lock(*this, !unreported);
  memory().Unmap(pages, {.mapped = replaces}, refused);
  if (!refused) ExpectZeros(pages);
  if (refused && !unreported) HasAgent() ? Ask(thread, kUnmapRefused) : CatchUp(thread);
  if (!refused && replaces && !scheduler_.OneIn(4)) Ask(thread, kTrack, pages);
}

void FakeProcess::Move(pid_t thread, PageRange from) {
  const bool keep_source = scheduler_.OneIn(4);
  PageRange to = RandomRange(1);
  to.end =
      to.begin + (keep_source || scheduler_.OneIn(2) ? from.size()
                                                     : PageCount(1 + scheduler_.Below(from.size().value())));
  if (!Claim(to)) return;
  {
    const Lock lock(*this, true);
    memory().Remap(from, to, keep_source);
    std::copy_n(&Expected(from.begin), to.size().value(), &Expected(to.begin));
    ExpectZeros(from);
    if (keep_source) CatchUp(thread);
  }
  Unclaim(to);
}

// Unmaps the end of a mapping, and at once grows the rest over it again.
void FakeProcess::Grow(pid_t thread, PageRange pages) {
  const PageRange tail{pages.begin + 1, pages.end};
  if (tail.empty() || has_unreported_holes_) return;
  const FakePage::Mapping mapping = memory()[pages.begin].mapping;
  const Lock lock(*this, true);
  memory().Unmap(tail, {}, false);
  ExpectZeros(tail);
  if (!HasAgent()) CatchUp(thread);
  memory().ForEach(tail, [&](FakePage& page) { page.mapping = mapping; });
  if (!mapping.registered) return;
  has_unreported_advice_ = has_unreported_advice_ || !HasAgent();
  Ask(thread, kForget, tail);
  if (mapping.dont_fork) Ask(thread, kDontFork, tail);
  if (mapping.wipe_on_fork) Ask(thread, kWipeOnFork, tail);
}

void FakeProcess::Protect(PageRange pages, bool read_only) {
  const Lock lock(*this);
  if (read_only && agent_) ++agent_->channel().protections;
  memory().ForEach(pages, [&](FakePage& page) { page.mapping.read_only = read_only; });
}

// A device writes to the page some time after it was pinned.
void FakeProcess::Pin(pid_t thread, PageRange pages) {
  const PageNumber number = pages.begin;
  if (!memory().quirks.can_move || !memory().Touch(thread, number, true)) return;
  memory()[number].pinned = true;
  if (scheduler_.OneIn(2)) Protect(pages, true);
  scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(30'000)));
  Check(std::exchange(memory()[number].pinned, false), "a pinned page stays");
  memory()[number].value = Expected(number) = ++world_.last_value;
}

void FakeProcess::Advise(pid_t thread, PageRange pages) {
  const Lock lock(*this, true);
  if (!HasAgent()) return;
  const bool on = scheduler_.OneIn(2);
  // On such kernels, guards in found memory are a documented limit.
  const uint64_t choice =
      scheduler_.Below(world_.has_no_preload && memory().quirks.fill_replaces_guard ? 2 : 3);
  if (choice < 2) {
    memory().ForEach(pages, [&](FakePage& page) {
      (choice == 0 ? page.mapping.dont_fork : page.mapping.wipe_on_fork) = on;
    });
    return Ask(thread, choice == 0 ? (on ? kDontFork : kDoFork) : (on ? kWipeOnFork : kKeepOnFork), pages);
  }
  if (on) pages = OnePage(pages.begin);
  const auto guard = [&](FakePage& page) {
    if (on || page.guard) page = {.mapping = page.mapping, .guard = on};
  };
  memory().ForEach(pages, guard);
  if (on) ExpectZeros(pages);
  Ask(thread, on ? kGuard : kUnguard, pages);
  memory().ForEach(pages, guard);
  memory().ForEach(pages, [&](FakePage& page) { page.announced_guard = on && !world_.has_no_preload; });
}

void FakeProcess::Request(pid_t thread, PageRange pages) {
  if (world_.has_no_preload) return;
  constexpr std::pair<RequestKind, RequestKind> kPairs[] = {
      {kPin, kUnpin},          {kPinStack, kUnpinStack},      {kHoldLocal, kReleaseHold},
      {kPause, kResume},       {kPrefetch, kCount},           {kEvict, kPrefetch},
      {kEvict, kWatchThreads}, {kMarkDirty, kWriteStatistics}};
  const auto [first, second] = kPairs[scheduler_.Below(std::size(kPairs))];
  {
    const Lock lock(*this);
    if (HasAgent() && scheduler_.OneIn(12)) {
      Ask(thread, kRetire);
      scheduler_.WaitUntil([this] { return agent_->gone; });
      return Attach(thread, false);
    }
    Ask(thread, scheduler_.OneIn(300) ? kKeepLocal : first, pages);
  }
  scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(2000)));
  const Lock lock(*this);
  Ask(thread, second, pages);
}

void FakeProcess::Fork(pid_t thread) {
  const Lock lock(*this);
  if (!world_.HasRoomForProcess()) return;
  const bool followed = world_.follows_forks;
  // A fork that libc never sees comes without notice.
  if (!followed || !scheduler_.OneIn(4)) Ask(thread, followed ? kBeforeFork : kPageInAll);
  FakeProcess& child = world_.Add(memory().Fork(followed));
  if (!followed) child.parent_ = memory().id;
  child.has_unreported_holes_ = has_unreported_holes_;
  child.has_unreported_advice_ = has_unreported_advice_;
  for (PageNumber number = memory().area().begin; number < memory().area().end; ++number) {
    const FakePage::Mapping mapping = memory()[number].mapping;
    child.Expected(number) = mapping.dont_fork || mapping.wipe_on_fork ? 0 : Expected(number);
    child.has_unreported_holes_ = child.has_unreported_holes_ || mapping.dont_fork;
  }
  scheduler_.Spawn(&child, [&child, followed] {
    Scheduler& scheduler = child.scheduler_;
    scheduler.WaitUntil([&] { return !followed || child.memory().id; });
    child.step_began_[1] = scheduler.now();
    child.forked_ = true;
    if (!followed) {
      child.TrackAll(1);
    } else if (child.world_.has_no_preload) {
      scheduler.Spawn(&child, [&child] {
        child.scheduler_.Sleep(std::chrono::microseconds(child.scheduler_.Below(5000)));
        child.Attach(1, false);
      });
    } else if (scheduler.OneIn(4)) {
      for (const int page : {kTokenPage, kNoAgentPage})
        child.memory().Touch(1, child.memory().signal_pages() + page, false);
    } else {
      child.Attach(1, true);
      if (std::exchange(child.has_unreported_advice_, false)) child.ReportAdvice(1);
    }
    child.has_unreported_holes_ =
        child.has_unreported_holes_ && !child.HasAgent() && !child.world_.has_no_preload;
    child.step_began_.clear();
    child.StartThreads();
  });
  followed ? memory().AnnounceFork(child.memory()) : Ask(thread, kResumeAfterFork);
}

}  // namespace farheap::testing
