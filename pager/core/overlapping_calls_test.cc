// Calls of several threads on the same far pages, whose events do not say which came first.

#include <ranges>

#include "pager/policy/prefetcher.h"
#include "pager/testing/fake_job.h"
#include "tests/catch.h"

namespace farheap::testing {
namespace {

constexpr size_t kBudget = 256;
constexpr PageCount kSize = 16;

constexpr PageRange Block(size_t index) {
  const PageNumber first = FakeMemory::kFirstPage + PageCount(2 * kSize.value() * index);
  return {first, first + kSize};
}
constexpr PageRange kSource = Block(1);
constexpr PageRange kTarget = Block(2);
constexpr PageRange kThird = Block(3);

// A process without the preload, whose three blocks are far.
class Process {
 public:
  Process() {
    parent().ForEach(parent().area(),
                     [](FakePage& page) { page.mapping = {.mapped = true, .registered = true}; });
    job_.Add(parent());
    Habits& habits = job_.SpaceOf(parent()).habits();
    habits.may_find = habits.has_found = true;
    job_.engine.AttachAgent(job_.SpaceOf(parent()), agent_->Connect(), false);
    for (PageNumber number = parent().area().begin; number < parent().area().end; ++number) {
      while (parent().Try(1, number, true) == FakeMemory::Access::kFaulted) REQUIRE(Run());
      parent()[number].expected = {parent()[number].entry.value = Index(number)};
    }
    for (const PageRange block : {kSource, kTarget, kThird})
      parent().ForEach(block, [](const FakePage& page) { REQUIRE(page.entry.marker); });
  }

  FakeMemory& parent() { return *memories_[0]; }
  // The pages that were written last, which are still present.
  PageRange local() { return {parent().area().end - kSize, parent().area().end}; }

  // The call takes effect, and its thread waits for the pager.
  void Start(const std::function<void(pid_t)>& call) {
    scheduler_.Spawn(this, [call, thread = ++last_thread_] { call(thread); });
    while (scheduler_.RunOne()) {
    }
  }

  void StartFork() {
    memories_.push_back(parent().Fork(true));
    Start([this](pid_t thread) { parent().AnnounceFork(thread, *memories_[1]); });
  }

  // Until nothing is left to do. False if the job is stopped.
  bool Run() {
    for (bool worked = true; worked;) {
      scheduler_.Advance(std::chrono::microseconds(100));
      const Result<bool> turn =
          job_.Turn(memories_ | std::views::transform(&std::shared_ptr<FakeMemory>::get));
      if (!turn) return false;
      worked = agent_->RunBatch() || *turn;
      while (scheduler_.RunOne()) worked = true;
    }
    return true;
  }

  // Checks the pages of the child, or of the parent if it has not forked. False if the job is stopped first.
  bool Reads(PageRange pages) {
    FakeMemory& memory = *memories_.back();
    for (PageNumber number = pages.begin; number < pages.end; ++number) {
      while (memory.Try(1, number, false) == FakeMemory::Access::kFaulted) {
        if (!Run()) return false;
      }
      REQUIRE(memory[number].expected.Allows(memory[number].entry.value));
    }
    return true;
  }

 private:
  Scheduler scheduler_{1};
  Quirks quirks_;
  bool mapping_lock_ = false;
  pid_t last_thread_ = 1;
  Prefetcher prefetcher_;
  std::vector<std::shared_ptr<FakeMemory>> memories_{
      std::make_shared<FakeMemory>(scheduler_, quirks_, PageCount(4 * kBudget))};
  std::shared_ptr<FakeAgent> agent_ = std::make_shared<FakeAgent>(scheduler_, parent(), mapping_lock_);
  FakeJob job_{scheduler_, PageCount(kBudget), prefetcher_, quirks_};
};

TEST_CASE(
    "A child keeps the far pages that a later move replaces, and never gets them after an earlier one") {
  const std::string source = GENERATE("far", "discarded", "freed", "wiped", "left out");
  const std::string afterwards = GENERATE("unmapped", "kept", "taken by another move");
  const bool fork_first = GENERATE(true, false);
  const bool fixed = GENERATE(true, false);
  CAPTURE(source, afterwards, fork_first, fixed);
  Process process;
  FakeMemory& parent = process.parent();
  if (source == "discarded") process.Start([&](pid_t thread) { parent.DontNeed(thread, kSource); });
  if (source == "freed") process.Start([&](pid_t thread) { parent.Free(thread, kSource); });
  parent.ForEach(kSource, [&](FakePage& page) {
    page.mapping.wipe_on_fork = source == "wiped";
    page.mapping.dont_fork = source == "left out";
  });
  REQUIRE(process.Run());

  if (fork_first) process.StartFork();
  if (!fixed) process.Start([&](pid_t thread) { parent.Unmap(thread, kTarget, {}, false); });
  process.Start([&](pid_t thread) { parent.Remap(thread, kSource, kTarget, afterwards == "kept", fixed); });
  if (afterwards == "taken by another move")
    process.Start([&](pid_t thread) { parent.Remap(thread, kThird, kSource, false); });
  if (!fork_first) process.StartFork();
  REQUIRE(process.Run());

  // The manual lists these as cases in which the job may be stopped.
  const bool child_has_no_page = source == "wiped" || source == "discarded";
  const bool may_stop =
      !fork_first || (fixed && (source == "left out" || (child_has_no_page && afterwards != "unmapped")));
  for (const PageRange block : {kTarget, kSource, kThird}) REQUIRE((process.Reads(block) || may_stop));
}

TEST_CASE(
    "A child never gets the pages that a move replaced before its fork, whatever happens to the target "
    "later") {
  const std::string source = GENERATE("far", "freed");
  const std::string later = GENERATE("discarded", "unmapped but for one page", "wiped", "left out", "guarded",
                                     "guarded for a moment", "replaced by shmat but for one page");
  CAPTURE(source, later);
  Process process;
  FakeMemory& parent = process.parent();
  if (source == "freed") {
    process.Start([&](pid_t thread) { parent.DontNeed(thread, OnePage(kSource.begin)); });
    process.Start([&](pid_t thread) { parent.Free(thread, kSource); });
  }
  REQUIRE(process.Run());

  process.Start([&](pid_t thread) { parent.Remap(thread, kSource, kTarget, false); });
  process.StartFork();
  if (later == "discarded") process.Start([&](pid_t thread) { parent.DontNeed(thread, kTarget); });
  if (later == "unmapped but for one page")
    process.Start([&](pid_t thread) { parent.Unmap(thread, {kTarget.begin + 1, kTarget.end}, {}, false); });
  parent.ForEach(kTarget, [&](FakePage& page) {
    page.mapping.wipe_on_fork = later == "wiped";
    page.mapping.dont_fork = later == "left out";
    if (later == "guarded") page.entry = {.guard = true};
    if (later == "guarded for a moment") page.entry = {};
  });
  if (later == "replaced by shmat but for one page")
    parent.ForEach({kTarget.begin + 1, kTarget.end},
                   [](FakePage& page) { page = {{.mapped = true, .file = true}}; });
  REQUIRE(process.Run());
  CHECK_FALSE(process.Reads(kTarget));
}

TEST_CASE("A child never takes the marker of a page that the kernel has dropped for that of a far page") {
  Process process;
  FakeMemory& parent = process.parent();
  // With this room the agent evicts nothing more. In this test it could not wait for a dropped page.
  const PageRange others{parent.area().end - PageCount(kBudget), process.local().begin};
  process.Start([&](pid_t thread) { parent.Unmap(thread, others, {}, false); });
  REQUIRE(process.Run());
  // The pages had MADV_FREE before the pager adopted them. The kernel dropped them, and then an earlier fork
  // had them write-protected.
  parent.ForEach(process.local(),
                 [](FakePage& page) { page = {.mapping = page.mapping, .entry = {.marker = true}}; });

  process.Start([&](pid_t thread) { parent.Remap(thread, process.local(), kTarget, false); });
  process.StartFork();
  REQUIRE(process.Run());
  CHECK_FALSE(process.Reads(kTarget));
}

TEST_CASE("Far pages can move twice before the first caller is held, if nothing was at its target") {
  Process process;
  FakeMemory& parent = process.parent();
  for (const PageRange block : {kTarget, kThird})
    process.Start([&](pid_t thread) { parent.Unmap(thread, block, {}, false); });
  REQUIRE(process.Run());

  process.Start([&](pid_t thread) { parent.Remap(thread, kSource, kTarget, true, false); });
  process.Start([&](pid_t thread) { parent.Remap(thread, kTarget, kThird, false, false); });
  REQUIRE(process.Run());
  for (const PageRange block : {kThird, kSource}) REQUIRE(process.Reads(block));
}

TEST_CASE("A move that keeps its source is not confused with the move that has just freed its target") {
  Process process;
  FakeMemory& parent = process.parent();
  // The pager learns from this that the program makes such moves.
  process.Start([&](pid_t thread) { parent.Remap(thread, kThird, Block(4), true); });
  process.Start([&](pid_t thread) { parent.DontNeed(thread, kSource); });
  REQUIRE(process.Run());
  const PageRange local = process.local();
  parent.ForEach(local, [](const FakePage& page) { REQUIRE(page.entry.present); });

  // The first call's remap event comes after its unmap event, and so after the second call's only event.
  process.Start([&](pid_t thread) { parent.Remap(thread, kTarget, local, false); });
  process.Start([&](pid_t thread) { parent.Remap(thread, kSource, kTarget, true); });
  REQUIRE(process.Run());
  for (const PageRange block : {local, kTarget, kSource}) REQUIRE(process.Reads(block));
}

}  // namespace
}  // namespace farheap::testing
