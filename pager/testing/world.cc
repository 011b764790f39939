#include "pager/testing/world.h"

namespace farheap::testing {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr PageCount kPages = 512;
constexpr size_t kMostProcesses = 5;
constexpr Duration kLongestStep = std::chrono::seconds(60);
constexpr Duration kLongestRetry = std::chrono::seconds(12);

Quirks RandomQuirks(Scheduler& dice, const Mode& mode) {
  const bool can_move = mode.can_move;
  const auto odds = [&](uint64_t one_in) { return dice.OneIn(2) ? one_in : 0; };
  return {can_move,
          can_move || dice.OneIn(2),
          dice.OneIn(2),
          can_move && dice.OneIn(3),
          odds(100),
          odds(10),
          odds(5),
          odds(3) + odds(6),
          odds(10),
          odds(4),
          can_move ? odds(8) : 0,
          can_move && dice.OneIn(6),
          mode.traceable,
          1 + dice.Below(3)};
}

std::vector<Call> RandomCalls(Scheduler& dice) {
  std::vector<Call> calls{Call::kUnmap};
  const bool all = dice.OneIn(3);
  for (size_t i = 0; i < kCallNames.size(); ++i) {
    if (all || dice.OneIn(2)) calls.insert(calls.end(), 1 + dice.Below(3), static_cast<Call>(i));
  }
  return calls;
}

}  // namespace

World::World(uint64_t seed, const Mode& mode, const std::vector<Call>& only_calls)
    : scheduler(seed),
      mode(mode),
      quirks(RandomQuirks(scheduler, mode)),
      calls(only_calls.empty() ? RandomCalls(scheduler) : only_calls),
      odds_of_call(2 + scheduler.Below(8)),
      job(scheduler, PageCount(180 + scheduler.Below(200)), prefetcher, quirks) {
  job.store.longest_delay = microseconds(scheduler.OneIn(2) ? 0 : 1 + scheduler.Below(2000));
  if (scheduler.OneIn(4)) job.store.free_pages = 1000;
  job.store.buffers = 2 + scheduler.Below(16);
  if (scheduler.OneIn(2)) job.engine.WatchHits(hits_, {}, 0);
  Add(std::make_shared<FakeMemory>(scheduler, quirks, kPages)).StartFirst();
}

bool World::HasRoomForProcess() const {
  return std::ranges::count_if(processes_, &FakeProcess::alive) < ptrdiff_t{kMostProcesses};
}

uint64_t World::Run(uint64_t steps) {
  uint64_t step = 0;
  for (; step < steps; ++step) {
    MakeTrouble();
    if (!Step() || ((step + 1) % (steps / 2) == 0 && !Rest())) return step;
  }
  for (FakeProcess& process : processes_) process.Kill(false);
  job.store.busy = job.store.full = job.store.loses_next_fetch = false;
  const Time ended_at = scheduler.now();
  const auto referenced = [](uint32_t count) { return count > 0; };
  for (; (!job.engine.spaces().all().empty() || std::ranges::any_of(job.store.references(), referenced)) &&
         Step();
       ++step)
    Check(scheduler.now() - ended_at < kLongestStep, "the pager frees all that an ended job had");
  return step;
}

bool World::Step() {
  scheduler.Advance(microseconds(scheduler.OneIn(2000) ? 20'000 : scheduler.Below(20)));
  for (const FakeProcess& process : processes_)
    Check(scheduler.now() - process.oldest_step().value_or(scheduler.now()) < kLongestStep,
          "no thread waits for ever");
  const bool pager_ready = PagerHasWork();
  if (!(pager_ready && scheduler.OneIn(odds_of_pager_)) && scheduler.RunOne()) return true;
  if (!pager_ready || pager_wakes_at_ != Time()) scheduler.Advance(microseconds(pager_ready ? 20 : 500));
  return !pager_ready || RunPager();
}

// The pager runs only when the daemon's loop would have been woken, so a lost wake-up shows as a hang.
bool World::PagerHasWork() {
  return scheduler.now() >= pager_wakes_at_ || hits_.asked_of() || job.store.Ready() ||
         std::ranges::any_of(processes_, [](const FakeProcess& process) {
           return process.NeedsPager() || (process.memory().id && process.memory().Readable());
         });
}

bool World::RunPager() {
  job.engine.SetTime(scheduler.now());
  bool called = false;
  memories_.clear();
  for (FakeProcess& process : processes_) {
    called = process.Serve() || called;
    memories_.push_back(&process.memory());
  }
  // Hits are only hints, so any answer must do.
  if (hits_.asked_of()) hits_.Answer(job.engine, nullptr);
  pager_running_ = true;
  const Result<bool> worked = job.Turn(memories_);
  pager_running_ = false;
  if (!worked) {
    if (!job.store.LossReason() && mode.traceable) FailCheck("the job goes on: " + worked.error().message);
    return false;
  }
  job.engine.CheckInvariants(job.store.references());
  for (FakeProcess& process : processes_) CheckStrayMarkers(process.memory());
  pager_wakes_at_ = *worked || called ? Time() : job.engine.PrepareToSleep();
  return true;
}

bool World::Rest() {
  resting_ = true;
  job.store.busy = job.store.full = false;
  job.engine.KeepAllLocal(false);
  job.engine.SetBudget(job.statistics.budget_bytes);
  pager_wakes_at_ = {};
  while (
      std::ranges::any_of(processes_, [](const FakeProcess& one) { return one.oldest_step().has_value(); })) {
    if (!Step()) return false;
  }
  // Stopped agents go on, children get theirs, and the finder has looked several times.
  const Time stopped_at = scheduler.now();
  const PageCount budget(job.statistics.budget_bytes / kPageSize);
  if (CountEvictableFrames() > budget / 2) scheduler.Reach(Situation::kBudgetChecked);
  for (Time look_at = stopped_at + milliseconds(120);; look_at += milliseconds(100)) {
    while (scheduler.now() < look_at) {
      if (!Step()) return false;
    }
    if (CountEvictableFrames() <= budget) break;
    Check(look_at - stopped_at < kLongestRetry, "the pages that are present come within the budget");
    // Nothing tells the pager that a pin or a protection has ended. It tries again when it has other work.
    pager_wakes_at_ = {};
  }
  for (FakeProcess& process : processes_) {
    if (process.alive() && process.memory().id) CheckFarPages(process.memory());
  }
  resting_ = false;
  return true;
}

PageCount World::CountEvictableFrames() {
  std::map<uint64_t, bool> evictable;
  for (FakeProcess& process : processes_) {
    if (process.memory().ended || !process.memory().id) continue;
    const bool evicts = process.preload().HasAgent() && !job.SpaceOf(process.memory()).kept_local();
    process.memory().ForEach(process.memory().area(), [&](FakePage& page) {
      if (page.entry.frame == 0) return;
      const FakePage::Mapping mapping = page.mapping;
      bool& all = evictable.try_emplace(page.entry.frame, true).first->second;
      all = all && evicts && mapping.registered && !mapping.read_only && !mapping.was_kept_local;
    });
  }
  return PageCount(std::ranges::count_if(evictable, [](const auto& frame) { return frame.second; }));
}

// This looks at the pages that no thread has read again, and at those that none may read.
void World::CheckFarPages(FakeMemory& memory) {
  const PageTable& table = job.SpaceOf(memory).pages();
  for (PageNumber number = memory.area().begin; number < memory.area().end; ++number) {
    const FakePage& page = memory[number];
    const PageState state = table.StateOf(number);
    if (page.entry.present || !page.mapping.registered || page.entry.guard) continue;
    if (state == PageState::kEvicting ||
        (state == PageState::kLost && (page.mapping.in_transit || !mode.traceable)))
      continue;
    Check(state != PageState::kLost, "no page is lost");
    const Page* known = table.Find(number);
    const bool comes_back = known != nullptr && known->away() && (!known->marked() || page.entry.marker);
    Check(page.expected.Allows(comes_back ? job.store.ValueOf(known->slot()) : 0),
          "a missing page would come back as it left");
  }
}

// After overlapping calls, the pager could take a marker that it does not expect for that of a far page.
void World::CheckStrayMarkers(FakeMemory& memory) const {
  if (memory.ended || !memory.id || memory.changing > 0) return;
  AddressSpace& space = job.SpaceOf(memory);
  // The preload's madvise removes markers some time after its event.
  if (space.Unsettled() || space.InMappingCall()) return;
  for (PageNumber number = memory.area().begin; number < memory.area().end; ++number) {
    if (!memory[number].entry.marker) continue;
    const Page* page = space.pages().Find(number);
    // Only Get brings may_be_zeros up to date.
    const bool known = page != nullptr && !page->is(PageState::kUntouched) &&
                       (!page->present() || page->may_be_zeros() || space.pages().Get(number).may_be_zeros());
    Check(known || space.scans().MayHaveStrayMarker(OnePage(number)), "the pager knows where markers may be");
  }
}

bool World::MayGuardUnseen(FakeMemory& memory, PageNumber number) const {
  if (!mode.finds || !memory.id || (memory[number].mapping.far && memory[number].entry.present)) return false;
  const Page* page = job.SpaceOf(memory).pages().Find(number);
  if (page == nullptr || page->is(PageState::kUntouched) || page->present()) return true;
  return page->marked() &&
         !(quirks.fill_replaces_guard && (pager_running_ || quirks.odds_of_hidden_entries != 0));
}

// A pager that holds no callers believes the preload's word on a failed call only for memory that it was told
// of.
bool World::MayRefuseUnmap(FakeMemory& memory, PageRange pages) const {
  if (mode.finds || !quirks.can_move || !memory.id) return true;
  const AddressSpace& space = job.SpaceOf(memory);
  const auto decidable = [&](PageNumber number, const Page&) {
    return space.agent() == nullptr || space.Reported(number);
  };
  return space.pages().VisitWhile(pages, decidable) == pages.end;
}

// An unmarked page leaves no trace. So nothing shows whether a second call on its old address came before
// the remap that has taken it away.
bool World::HasVacatedUnmarkedPage(FakeMemory& memory, PageRange pages) const {
  const auto traceable = [&](PageNumber number, const Page& page) {
    return page.present() || page.marked() || memory[number].mapping.registered;
  };
  return quirks.can_move && memory.id &&
         job.SpaceOf(memory).pages().VisitWhile(pages, traceable) != pages.end;
}

// A batch outlasts its calls, until the pager has seen that the space is quiet.
bool World::MayHaveOpenBatch(const FakeMemory& memory) const {
  return memory.changing > 0 || pager_running_ || (memory.id && job.SpaceOf(memory).changes().batch_open());
}

void World::CheckCopyIsCharged(FakeMemory& memory, PageNumber number) {
  // The pager may be in the middle of a change, or not have heard of the sharing yet.
  if (pager_running_ || !mode.follows_forks || mode.finds || !memory.id || memory.changing > 0) return;
  // KSM may have taken the protection that would have shown the write.
  if (quirks.merges_pages) return;
  const AddressSpace& space = job.SpaceOf(memory);
  const Page* own = space.pages().Find(number);
  if (Forks::HasWork(space) || space.Unsettled() || own == nullptr || !own->is(PageState::kResident)) return;
  for (const AddressSpace* other : job.engine.spaces().all()) {
    const Page* page = other != &space ? other->pages().Find(number) : nullptr;
    Check(page == nullptr || !page->has_frame() || page->frame() != own->frame(),
          "a copy on write is charged");
  }
}

void World::ActAsStallController() {
  job.engine.SetBudget(
      job.statistics.budget_bytes,
      scheduler.OneIn(2) ? 0 : std::max(job.statistics.budget_bytes, PageCount(400).bytes()));
  job.engine.NoteActivity(std::chrono::seconds(scheduler.Below(6)));
  job.engine.Follow({{static_cast<ReclaimOrder::Kind>(scheduler.Below(3)), PageCount(scheduler.Below(200))},
                     scheduler.OneIn(2)});
  pager_wakes_at_ = {};
}

void World::MakeTrouble() {
  FakeStore& store = job.store;
  if ((store.busy || store.full) && scheduler.now() >= trouble_ends_at_) {
    store.busy = store.full = false;
    pager_wakes_at_ = {};
  }
  if (scheduler.OneIn(1000)) ActAsStallController();
  if (!scheduler.OneIn(400)) return;
  processes_.remove_if([](const FakeProcess& process) {
    return !process.alive() && process.memory().ended && !process.memory().id;
  });
  FakeProcess& victim =
      *std::next(processes_.begin(), static_cast<ptrdiff_t>(scheduler.Below(processes_.size())));
  const Time until = scheduler.now() + milliseconds(scheduler.Below(100));
  const uint64_t choice = scheduler.Below(10);
  if (choice < 4) {
    if (victim.agent() != nullptr) victim.agent()->stopped_until = until;
  } else if (choice < 7) {
    const auto runs = [](const FakeProcess& process) { return process.alive() && process.memory().id; };
    if (runs(victim) && std::ranges::count_if(processes_, runs) > 1) victim.Kill(scheduler.OneIn(2));
  } else if (choice < 9) {
    (scheduler.OneIn(2) ? store.busy : store.full) = true;
    trouble_ends_at_ = until;
    pager_wakes_at_ = {};
  } else if (job.statistics.all_local || scheduler.OneIn(4)) {
    Check(!job.engine.AllHome() || job.engine.CountAway() == 0, "pages that have come home stay");
    job.engine.KeepAllLocal(!job.statistics.all_local);
    pager_wakes_at_ = {};
  } else if (scheduler.OneIn(50)) {
    store.loses_next_fetch = true;
  } else {
    job.engine.SetBudget(PageCount(180 + scheduler.Below(400)).bytes());
    for (AddressSpace* space : job.engine.spaces().all()) {
      if (space->agent() != nullptr) space->agent()->Rest(scheduler.now());
    }
    pager_wakes_at_ = {};
  }
}

}  // namespace farheap::testing
