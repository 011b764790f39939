#include "pager/testing/fake_process.h"

#include "pager/testing/world.h"

namespace farheap::testing {
namespace {

using enum RequestKind;
using std::chrono::microseconds;

constexpr pid_t kLastThread = 5;

}  // namespace

FakeProcess::FakeProcess(World& world, std::shared_ptr<FakeMemory> memory)
    : world_(world),
      scheduler_(world.scheduler),
      memory_(std::move(memory)),
      preload_(scheduler_, *memory_),
      finder_(scheduler_, *memory_),
      program_(world, *this) {
  memory_->killed_with_pager = !scheduler_.OneIn(4);
}

void FakeProcess::StartFirst() {
  memory().ForEach(memory().area(),
                   [&](FakePage& page) { page.mapping = {.mapped = true, .far = world_.mode.has_preload}; });
  scheduler_.Spawn(this, [this] {
    step_began_[1] = scheduler_.now();
    for (int i = 0; i < 30; ++i) program_.Access(1, program_.RandomRange(1), true);
    Attach(1, false);
    if (world_.mode.has_preload) preload_.TrackAll(1);
    if (world_.mode.has_preload && world_.mode.finds) preload_.Ask(1, kTrackedAll);
    StartThreads();
  });
}

void FakeProcess::StartThreads() {
  step_began_.clear();
  if (world_.mode.finds) scheduler_.Spawn(this, [this] { finder_.Run(kLastThread); });
  for (auto thread = static_cast<pid_t>(2 + scheduler_.Below(kLastThread - 1)); thread >= 2; --thread) {
    scheduler_.Spawn(this, [this, thread] {
      while (true) {
        scheduler_.WaitUntil([this] { return !world_.resting(); });
        step_began_[thread] = scheduler_.now();
        program_.Step(thread);
        step_began_.erase(thread);
        if (scheduler_.OneIn(200)) scheduler_.Sleep(microseconds(60'000));
      }
    });
  }
}

std::optional<Time> FakeProcess::oldest_step() const {
  std::optional<Time> oldest;
  for (const auto& [thread, began] : step_began_) oldest = std::min(oldest.value_or(began), began);
  return oldest;
}

void FakeProcess::Fork(pid_t thread, bool raw) {
  const FakePreload::Lock lock(preload_, !raw);
  if (!world_.HasRoomForProcess()) return;
  const bool followed = world_.mode.follows_forks;
  if (!raw && preload_.Ask(thread, followed ? kBeforeFork : kPageInAll) != 0) preload_.CatchUp(thread);
  FakeProcess& child = world_.Add(memory().Fork(followed));
  if (!followed) child.parent_ = memory().id;
  child.preload_.has_unreported_holes = preload_.has_unreported_holes;
  child.preload_.has_unreported_advice = preload_.has_unreported_advice;
  memory().ForEach(memory().area(), [&](FakePage& page) {
    if (page.mapping.dont_fork) child.preload_.has_unreported_holes = true;
  });
  scheduler_.Spawn(&child, [&child, raw] { child.StartChild(raw); });
  if (followed) memory().AnnounceFork(thread, child.memory());
  if (followed && !raw) preload_.CatchUp(thread);
  if (!followed) preload_.Ask(thread, kResumeAfterFork);
}

void FakeProcess::StartChild(bool raw) {
  const Mode& mode = world_.mode;
  scheduler_.WaitUntil([&] { return !mode.follows_forks || memory().id; });
  step_began_[1] = scheduler_.now();
  if (!mode.follows_forks) {
    scheduler_.Reach(Situation::kUnfollowedFork);
    Attach(1, true);
    preload_.TrackAll(1);
  } else if (!mode.has_preload) {
    scheduler_.Spawn(this, [this] {
      scheduler_.Sleep(microseconds(scheduler_.Below(5000)));
      Attach(kLastThread + 1, false);
    });
  } else if (raw || scheduler_.OneIn(4)) {
    scheduler_.Reach(Situation::kChildWithoutAgent);
    for (const int page : {kTokenPage, kNoAgentPage}) {
      if (!raw) memory().Touch(1, memory().signal_pages() + page, false);
    }
  } else {
    Attach(1, true);
    if (std::exchange(preload_.has_unreported_advice, false)) preload_.ReportAdvice(1, memory().area());
  }
  if (preload_.HasAgent()) preload_.has_unreported_holes = false;
  StartThreads();
}

void FakeProcess::Attach(pid_t thread, bool forked) {
  if (memory().id) memory().Touch(thread, memory().signal_pages() + int{kTokenPage}, false);
  forked_ = forked;
  wants_agent_ = true;
  scheduler_.WaitUntil([this] { return !wants_agent_; });
}

void FakeProcess::Kill(bool leaves_child) {
  // A call that is cut off leaves its range in a state that no correct child would look at.
  const bool in_call = program_.InCall();
  scheduler_.Kill(this);
  step_began_.clear();
  memory().AbandonCalls();
  alive_ = wants_agent_ = false;
  if (agent() != nullptr) agent()->gone = true;
  orphaned_ = leaves_child && agent() != nullptr && !detached_ && !in_call && memory().quirks.can_poison;
  memory().ended = !orphaned_;
  if (!orphaned_) return;
  scheduler_.Reach(Situation::kOrphanedSpace);
  step_began_[1] = scheduler_.now();
  scheduler_.Spawn(this, [this] {
    program_.Access(1, memory().area(), false);
    step_began_.clear();
    memory().ended = true;
  });
}

bool FakeProcess::NeedsPager() const {
  return wants_agent_ || finder_.has_report() ||
         (agent() != nullptr && (agent()->wakes_pager || (agent()->gone && !detached_)));
}

bool FakeProcess::Serve() {
  if (!NeedsPager()) return false;
  Engine& engine = world_.job.engine;
  if (agent() != nullptr) agent()->wakes_pager = false;
  if (agent() != nullptr && agent()->gone && !std::exchange(detached_, true) && memory().id)
    engine.DetachAgent(world_.job.SpaceOf(memory()));
  finder_.Report(engine, preload_.HasAgent() && memory().id ? &world_.job.SpaceOf(memory()) : nullptr);
  if (wants_agent_) Admit();
  return true;
}

void FakeProcess::Admit() {
  if (!memory().id) world_.job.Add(memory());
  AddressSpace& space = world_.job.SpaceOf(memory());
  space.parent = parent_;
  if (!world_.mode.has_preload) space.NoteInjected();
  preload_.agent = std::make_shared<FakeAgent>(scheduler_, memory(), preload_.locked);
  // A pager that may trace the process can read it.
  agent()->unreadable = !world_.mode.finds && scheduler_.OneIn(2);
  world_.job.engine.AttachAgent(space, agent()->Connect(), forked_);
  scheduler_.Spawn(this, [agent = preload_.agent] { agent->Serve(); });
  wants_agent_ = detached_ = false;
}

}  // namespace farheap::testing
