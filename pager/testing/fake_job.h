#pragma once

#include "pager/core/engine.h"
#include "pager/policy/heat_policy.h"
#include "pager/testing/fake_agent.h"
#include "pager/testing/fake_store.h"
#include "pager/testing/fake_workers.h"

namespace farheap::testing {

// The product's engine on a fake store, with what the daemon's event loop does for it.
class FakeJob final : private JobPort {
 public:
  FakeJob(Scheduler& scheduler, PageCount budget, PrefetchPolicy& prefetch, const Quirks& quirks)
      : store(scheduler),
        workers(scheduler, quirks.workers),
        statistics{{.budget_bytes = budget.bytes()}},
        policy_(budget),
        engine(store, policy_, prefetch, *this, workers, statistics,
               {quirks.can_move, quirks.can_move, quirks.fill_replaces_guard}),
        scheduler_(scheduler),
        merges_pages_(quirks.merges_pages) {}

  AddressSpace& SpaceOf(const FakeMemory& memory) const { return *engine.spaces().Find(memory.id.value()); }
  void Add(FakeMemory& memory) {
    Check(static_cast<bool>(engine.AddSpace(memory.OpenUserfault(), memory.signal_pages())),
          "a space can be added");
  }

  // One turn of the loop. True if anything happened.
  template <typename Memories>
  Result<bool> Turn(const Memories& memories) {
    engine.SetTime(scheduler_.now());
    bool heard = false;
    for (const FakeMemory* memory : memories) {
      if (!memory->id || !memory->Readable()) continue;
      if (const Result<Engine::Heard> read = engine.Read(SpaceOf(*memory)); !read) return read.error();
      heard = true;
    }
    const Result<bool> served = engine.Serve();
    if (!served) return served.error();
    return engine.Maintain(scheduler_.OneIn(2)) || *served || heard;
  }

  FakeStore store;
  FakeWorkers workers;
  Statistics statistics;

 private:
  HeatPolicy policy_;

 public:
  Engine engine;

 private:
  void Warn(const std::string& /*message*/) override {}
  void Report(bool /*write_file*/) override { engine.UpdateStatistics(); }
  bool MayLoseWriteProtection() override { return merges_pages_; }

  Scheduler& scheduler_;
  const bool merges_pages_;
};

}  // namespace farheap::testing
