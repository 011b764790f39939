// Jobs with many threads or processes, on the fake kernel, where each call can be counted.

#include <ranges>

#include "pager/policy/prefetcher.h"
#include "pager/testing/fake_agent.h"
#include "pager/testing/fake_job.h"
#include "tests/catch.h"

namespace farheap::testing {
namespace {

constexpr size_t kBudget = 2048;
constexpr size_t kPages = 4 * kBudget;

// A process that has written all of its pages once. Its threads run only when a test says so.
class Job {
 public:
  Job() {
    memories_.push_back(std::make_shared<FakeMemory>(scheduler_, quirks_, PageCount(kPages)));
    first().ForEach(first().area(),
                    [](FakePage& page) { page.mapping = {.mapped = true, .registered = true}; });
    job_.Add(first());
    job_.SpaceOf(first()).advice().Assign(first().area(), {.reported = true});
    AddAgent(first());
    for (size_t page = 0; page < kPages; ++page) {
      while (!Try(1, page, true)) Run();
      first()[Number(page)].entry.value = page + 1;
    }
    Run();
  }

  FakeMemory& first() { return *memories_[0]; }
  const Statistics& statistics() const { return job_.statistics; }
  void Wait(Duration time) { scheduler_.Advance(time); }

  // False if the thread faults.
  bool Try(pid_t thread, size_t page, bool write = false) {
    FakeMemory& memory = *memories_[stopped_];
    if (memory.Try(thread, Number(page), write) == FakeMemory::Access::kFaulted) return false;
    REQUIRE((write || memory[Number(page)].entry.value == page + 1));
    return true;
  }

  void Read(pid_t thread, size_t begin, size_t end) {
    for (size_t page = begin; page < end; ++page) {
      while (!Try(thread, page)) Run();
    }
  }

  // Until the pager and the agents have nothing to do.
  void Run() {
    while (Step()) {
    }
  }

  bool Step() {
    bool worked = *job_.Turn(memories_ | std::views::transform(&std::shared_ptr<FakeMemory>::get));
    for (const auto& agent : std::span(agents_).subspan(stopped_)) worked = agent->RunBatch() || worked;
    return worked;
  }

  // Stops the first process while its agent is moving pages. From then on Try is for the second process.
  size_t StopFirstProcess() {
    stopped_ = 1;
    job_.engine.SetBudget(kBudget / 2 * kPageSize);
    Run();
    size_t moving = 0;
    for (Order& order : agents_[0]->channel().orders)
      moving += order.status.Take(by_agent::kStartMove) ? 1 : 0;
    Wait(std::chrono::seconds(4));
    return moving;
  }

  bool Waits(pid_t thread) { return first().Waits(thread); }

  void Fork() {
    std::shared_ptr<FakeMemory> child = first().Fork(true);
    scheduler_.Spawn(this, [&] { first().AnnounceFork(1, *child); });
    while (scheduler_.RunOne() || first().Readable()) Run();
    memories_.push_back(child);
    Wait(std::chrono::milliseconds(50));
    Run();
    AddAgent(*child);
  }

  // A thread discards a page without the preload, and waits for its event to be read.
  void StartRawDiscard(pid_t thread, size_t page) {
    Habits& habits = job_.SpaceOf(first()).habits();
    habits.may_find = habits.discards_unannounced = true;
    scheduler_.Spawn(this, [this, thread, page] { first().DontNeed(thread, OnePage(Number(page))); });
    while (scheduler_.RunOne()) {
    }
  }

  size_t PagesOfLastChild() {
    size_t pages = 0;
    memories_.back()->ForEach(first().area(), [&](FakePage& page) { pages += page.entry.present ? 1 : 0; });
    return pages;
  }

 private:
  static PageNumber Number(size_t page) { return FakeMemory::kFirstPage + PageCount(page); }

  void AddAgent(FakeMemory& memory) {
    agents_.push_back(std::make_shared<FakeAgent>(scheduler_, memory, mapping_lock_));
    job_.engine.AttachAgent(job_.SpaceOf(memory), agents_.back()->Connect(), false);
  }

  Scheduler scheduler_{1};
  Quirks quirks_;
  bool mapping_lock_ = false;
  size_t stopped_ = 0;  // How many processes are.
  Prefetcher prefetcher_;
  std::vector<std::shared_ptr<FakeMemory>> memories_;
  std::vector<std::shared_ptr<FakeAgent>> agents_;
  FakeJob job_{scheduler_, PageCount(kBudget), prefetcher_, quirks_};
};

TEST_CASE("Threads that wait together are woken by few calls, and still get their pages ahead") {
  constexpr size_t kThreads = 128;
  constexpr size_t kShare = (kPages - kBudget) / kThreads;
  Job job;
  const uint64_t faults_before = job.statistics().faults;
  job.first().wakes = 0;
  std::vector<size_t> done(kThreads);
  while (std::ranges::min(done) < kShare) {
    for (size_t thread = 0; thread < kThreads; ++thread) {
      while (done[thread] < kShare && !job.Waits(static_cast<pid_t>(thread) + 1) &&
             job.Try(static_cast<pid_t>(thread) + 1, thread * kShare + done[thread]))
        ++done[thread];
    }
    job.Step();
  }
  const uint64_t faults = job.statistics().faults - faults_before;
  CHECK(job.statistics().pages_fetched >= kThreads * kShare);
  CHECK(faults < kThreads * kShare / 6);
  CHECK(job.first().wakes < faults / 2);
  CHECK(job.statistics().peak_local_bytes <= kBudget * kPageSize);
}

TEST_CASE("The caller of a mapping call is not searched for once for each fault of a crowd") {
  Job job;
  job.StartRawDiscard(200, kPages - 1);
  job.Step();
  job.StartRawDiscard(201, kPages - 2);
  job.Wait(std::chrono::milliseconds(10));
  for (pid_t thread = 1; thread <= 24; ++thread) REQUIRE_FALSE(job.Try(thread, thread * thread));
  job.first().searches_for_callers = 0;
  job.Step();
  CHECK(job.first().searches_for_callers == 1);
}

TEST_CASE("A page stays until the thread that asked for it has had time to run") {
  constexpr pid_t kThreads = 24;
  const bool time_is_up = GENERATE(false, true);
  Job job;
  for (pid_t thread = 1; thread <= kThreads; ++thread) REQUIRE_FALSE(job.Try(thread, thread * thread));
  job.Run();
  if (time_is_up) job.Wait(AwaitedPages::kLongestWait);
  std::mt19937 random(1);
  for (size_t step = 0; step < 4 * kPages; ++step) {
    const size_t page = 1024 + random() % (kPages - 1024);
    job.Read(100, page, page + 1);
  }
  pid_t served = 0;
  for (pid_t thread = 1; thread <= kThreads; ++thread) served += job.Try(thread, thread * thread) ? 1 : 0;
  CAPTURE(time_is_up, served);
  CHECK((time_is_up ? served < kThreads / 2 : served == kThreads));
}

TEST_CASE("Pages that many processes share make room slowly, but in the end they all do") {
  Job job;
  for (int child = 0; child < 20; ++child) job.Fork();
  const size_t shared = job.PagesOfLastChild();
  REQUIRE(shared > kBudget * 3 / 4);
  job.Read(1, 0, 2 * kBudget);
  CHECK(job.PagesOfLastChild() > shared / 3);
  for (int round = 0; round < 12; ++round) job.Read(1, 0, 2 * kBudget);
  CHECK(job.PagesOfLastChild() == 0);
  CHECK(job.statistics().peak_local_bytes <= kBudget * kPageSize);
}

TEST_CASE("A process that is stopped in the middle of an eviction does not hold up the others") {
  Job job;
  job.Fork();
  for (int round = 0; round < 4; ++round) job.Read(1, 0, 2 * kBudget);
  REQUIRE(job.StopFirstProcess() >= AgentChannel::kBatch);
  for (size_t page = 0; page < kPages; ++page) {
    for (int tries = 0; !job.Try(2, page); ++tries) {
      CAPTURE(page);
      REQUIRE(tries < 10);
      job.Wait(std::chrono::milliseconds(100));
      job.Run();
    }
  }
}

}  // namespace
}  // namespace farheap::testing
