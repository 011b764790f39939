#include "pager/testing/world.h"

namespace farheap::testing {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr PageCount kPages = 512;
constexpr size_t kMostProcesses = 5;
constexpr Duration kLongestStep = std::chrono::seconds(60);

Quirks RandomQuirks(Scheduler& dice) {
  const bool can_move = !dice.OneIn(4);
  const auto odds = [&](uint64_t one_in) { return dice.OneIn(2) ? one_in : 0; };
  return {can_move, can_move || dice.OneIn(2), dice.OneIn(2), dice.OneIn(2), odds(100), odds(10), odds(5),
          odds(10)};
}

}  // namespace

World::World(uint64_t seed)
    : scheduler(seed),
      quirks(RandomQuirks(scheduler)),
      follows_forks(!scheduler.OneIn(5)),
      has_no_preload(quirks.can_move && follows_forks && scheduler.OneIn(3)),
      makes_raw_calls(has_no_preload || scheduler.OneIn(8)),
      odds_of_call(2 + scheduler.Below(8)),
      job(scheduler, PageCount(180 + scheduler.Below(200)), prefetcher, quirks.can_move) {
  job.store.longest_delay = microseconds(scheduler.OneIn(2) ? 0 : 1 + scheduler.Below(2000));
  if (scheduler.OneIn(4)) job.store.free_pages = 1000;
  job.store.buffers = 2 + scheduler.Below(16);
  Add(std::make_shared<FakeMemory>(scheduler, quirks, kPages)).StartFirst();
}

bool World::HasRoomForProcess() const {
  return std::ranges::count_if(processes_, &FakeProcess::alive) < ptrdiff_t{kMostProcesses};
}

uint64_t World::Run(uint64_t steps) {
  uint64_t step = 0;
  for (; step < steps; ++step) {
    MakeTrouble();
    if (!Step()) return step;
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
    Check(scheduler.now() - process.oldest_step() < kLongestStep, "no thread waits for ever");
  const bool pager_ready = PagerHasWork();
  if (!(pager_ready && scheduler.OneIn(odds_of_pager_)) && scheduler.RunOne()) return true;
  if (!pager_ready || pager_wakes_at_ != Time()) scheduler.Advance(microseconds(pager_ready ? 20 : 500));
  return !pager_ready || RunPager();
}

// The pager runs only when the daemon's loop would have been woken, so a lost wake-up shows as a hang.
bool World::PagerHasWork() {
  return scheduler.now() >= pager_wakes_at_ || job.store.Ready() ||
         std::ranges::any_of(processes_, [](const FakeProcess& process) {
           return process.NeedsPager() || (process.memory().id && process.memory().Readable());
         });
}

bool World::RunPager() {
  job.engine.SetTime(scheduler.now());
  bool called = false;
  memories_.clear();
  for (FakeProcess& process : processes_) {
    called = process.ServeAgentCalls() || called;
    memories_.push_back(&process.memory());
  }
  pager_running = true;
  const Result<bool> worked = job.Turn(memories_);
  pager_running = false;
  if (!worked) {
    // A call that the preload did not see can leave the pager no choice. Nothing else may stop the job.
    if (!job.store.LossReason() && !makes_raw_calls) FailCheck("the job goes on: " + worked.error().message);
    return false;
  }
  job.engine.CheckInvariants(job.store.references());
  pager_wakes_at_ = *worked || called ? Time() : job.engine.PrepareToSleep();
  return true;
}

void World::MakeTrouble() {
  FakeStore& store = job.store;
  if ((store.busy || store.full) && scheduler.now() >= trouble_ends_at_) {
    store.busy = store.full = false;
    pager_wakes_at_ = {};
  }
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
