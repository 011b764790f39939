#pragma once

#include "pager/core/evict/hit_scanner.h"
#include "pager/core/evict/move_eviction.h"
#include "pager/core/fault/fault_handler.h"
#include "pager/core/fault/fetch_all.h"
#include "pager/core/mapping/forks.h"
#include "pager/core/mapping/found_memory.h"
#include "pager/core/mapping/mapping_events.h"
#include "pager/core/mapping/requests.h"
#include "pager/core/mapping/scanner.h"

namespace farheap {

// Pages the address spaces of one job. A failure means that the job has to be stopped. Until it has been, the
// engine must not be destroyed, because a closed userfaultfd turns far pages into zeros.
//
// One turn of the event loop is SetTime, Read for each space that is readable, Serve, SetTime and Maintain.
class Engine {
 public:
  enum class Heard : uint8_t {
    kNothing,
    kSomething,
    kBusy,  // The agent is moving pages, or the space is waiting for its parent. Call again.
  };

  Engine(Store& store, ReplacementPolicy& replacement, PrefetchPolicy& prefetch, JobPort& port,
         Workers& workers, Statistics& statistics, KernelTraits kernel);

  void SetTime(Time now) { job_.now = now; }
  Result<Heard> Read(AddressSpace& space);
  // Does what waiting threads need. True if anything happened.
  Result<bool> Serve();
  // Does the rest: evicts, prefetches, and clears up after processes. `spinning` says that the loop keeps a
  // core to itself. True if anything happened.
  bool Maintain(bool spinning);
  // Returns when the loop has to wake at the latest.
  Time PrepareToSleep();

  Result<AddressSpace*> AddSpace(std::unique_ptr<MemoryPort> memory, PageNumber signal_pages) {
    if (!job_.spaces.all().empty()) job_.pages.NoteFork();
    return job_.spaces.Add(std::move(memory), signal_pages, job_.now);
  }
  // `forked` says that the space's pages are probably still its parent's.
  void AttachAgent(AddressSpace& space, std::unique_ptr<AgentPort> agent, bool forked);
  void DetachAgent(AddressSpace& space);
  const AddressSpaces& spaces() const { return job_.spaces; }

  // See FoundMemory.
  void OnFound(AddressSpace& space, std::vector<FoundArea> areas, std::span<const PageRange> thread_blocks) {
    found_.OnFound(space, std::move(areas), thread_blocks);
    NoteWork();
  }
  void OnRemovalsOver(AddressSpace& space, uint64_t removals) {
    Scanner::OnRemovalsOver(space, removals);
    NoteWork();
  }
  // With a `ceiling`, the budget is elastic: see Budget.
  void SetBudget(uint64_t bytes, uint64_t ceiling = 0);
  bool CanGrow() const { return job_.budget.growth() > job_.budget.headroom(); }
  // These four are for a StallController.
  void SetMostStalled(double share) { read_ahead_.passes().SetMostStalled(share); }
  void NoteActivity(Duration worked) { evictor_.reclaimer().NoteActivity(worked); }
  PageCount cold_pages() { return evictor_.reclaimer().cold_pages(); }
  void Follow(const StallController::Decision& decision) {
    evictor_.reclaimer().SetOrder(decision.reclaim);
    read_ahead_.refill().TurnOn(decision.refill);
  }
  // See HitScanner.
  void WatchHits(HitPort& port, Time from, PageCount fewest) { hits_.Start(port, from, fewest); }
  void OnHits(std::span<const PageUse> uses) { hits_.OnHits(uses); }
  // Until two rounds of looks are over, or `time` has come, the pages that are found stay.
  void AwaitHitsUntil(Time time) { job_.charge_from = time; }
  bool awaits_hits() const { return job_.now < job_.charge_from; }
  // They also stay until this time.
  void AwaitProcessesUntil(Time time) { job_.attached_at = time; }

  // While this is on, every page is fetched and none leaves, whatever the budget.
  void KeepAllLocal(bool on);
  bool AllHome() const { return job_.all_local && fetch_all_.done(); }
  // Looks at every page.
  PageCount CountAway() const { return fetch_all_.CountAway(); }
  // Fills in the statistics that are not kept up all the time.
  void UpdateStatistics();
  const auto& rare_branches() const { return job_.rare_branches; }
  // `references` has the store's count for each slot.
  void CheckInvariants(std::vector<uint32_t> references) const;

 private:
  // Reads into `events_`, and applies all but the faults. Returns how many there were.
  Result<size_t> ReadEvents(AddressSpace& space);
  Status Apply(AddressSpace& space, MemoryEvent& event);
  // Installs the missed pages that have arrived, and wakes their threads. True if anything happened.
  bool ServeMisses(bool retry);
  bool Retrying() const;
  void NoteWork() { worked_at_ = retry_at_ = job_.now; }
  static bool NeedsProbing(const AddressSpace& space);
  void ProbeSpaces();
  void Remove(AddressSpace& space);
  void AnnouncePressure();

  JobState job_;
  PrefetchPolicy& prefetch_;
  MoveEviction moves_;
  Evictor evictor_;
  HitScanner hits_;
  PageIns page_ins_;
  ReadAhead read_ahead_;
  FetchAll fetch_all_;
  FaultHandler faults_;
  Proofs proofs_;
  HeldCallers callers_;
  MappingEvents mappings_;
  Forks forks_;
  InheritedPages inherited_;
  Scanner scanner_;
  FoundMemory found_;
  Requests requests_;
  std::array<MemoryEvent, 32> events_;
  uint64_t idle_heap_limit_ = 0;
  Time worked_at_;
  Time retry_at_;
  Time probe_at_;
};

}  // namespace farheap
