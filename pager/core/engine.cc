#include "pager/core/engine.h"

#include "common/base/less.h"

namespace farheap {

using std::chrono::microseconds;
using std::chrono::milliseconds;

Engine::Engine(Store& store, ReplacementPolicy& replacement, PrefetchPolicy& prefetch, JobPort& port,
               Workers& workers, Statistics& statistics, KernelTraits kernel)
    : job_(store, replacement, port, workers, statistics, kernel),
      prefetch_(prefetch),
      evictor_(job_, kernel.can_move),
      hits_(job_),
      page_ins_(job_, prefetch),
      read_ahead_(job_, prefetch, page_ins_),
      fetch_all_(job_, evictor_.pending(), read_ahead_),
      faults_(job_, evictor_, read_ahead_),
      proofs_(job_, evictor_.pending()),
      callers_(job_),
      mappings_(job_, evictor_.pending(), proofs_, callers_),
      forks_(job_, evictor_.pending(), page_ins_),
      inherited_(job_, forks_),
      scanner_(job_, proofs_, inherited_),
      found_(job_, evictor_.pending(), proofs_),
      requests_(job_, evictor_, read_ahead_, proofs_, forks_, inherited_) {
  SetBudget(statistics.budget_bytes);
}

Result<Engine::Heard> Engine::Read(AddressSpace& space) {
  if (space.changes().awaited_parent()) return Heard::kBusy;
  const bool lock = space.HasOrders();
  if (lock && !moves_.TryLock(*space.agent())) return Heard::kBusy;
  if (lock && space.agent()->channel().left_unmarked.exchange(false))
    evictor_.pending().CancelRange(space, kAllPages, PendingEvictions::Holding::kEventLock);
  const Result<size_t> count = ReadEvents(space);
  if (lock) moves_.Unlock(*space.agent());
  if (!count) return count.error();
  const std::span<MemoryEvent> events(events_.data(), *count);
  if (events.empty()) return Heard::kNothing;
  // Faults come first, because one may be older than a request, such as the report of a guard in its place.
  for (const bool requests : {false, true}) {
    for (const MemoryEvent& event : events) {
      if (event.kind != MemoryEvent::Kind::kFault ||
          space.signal_pages().Contains(event.pages.begin) != requests)
        continue;
      requests ? requests_.Add(space, event) : faults_.Add(space, event);
    }
  }
  NoteWork();
  return Heard::kSomething;
}

// Reading an event lets its caller go on, so where a caller may have to be held, they are read one at a time.
Result<size_t> Engine::ReadEvents(AddressSpace& space) {
  for (size_t count = 0;;) {
    const bool hold = callers_.Wanted(
        space, space.habits().makes_unannounced_calls() && faults_.Starved(space), count == 0);
    if (hold && !callers_.Hold(space)) return count;
    const bool singly = hold || (space.habits().may_find && space.habits().makes_unannounced_calls());
    const std::span<MemoryEvent> free =
        std::span(events_).subspan(count, singly ? 1 : events_.size() - count);
    mappings_.BeforeReading(space);
    const Result<size_t> read = space.memory().Read(free);
    if (!read) return read.error();
    for (MemoryEvent& event : free.first(*read)) {
      if (event.kind == MemoryEvent::Kind::kFault) continue;
      if (const Status applied = Apply(space, event); !applied) return applied.error();
    }
    count += *read;
    if (!singly || *read == 0 || count == events_.size()) return count;
  }
}

Status Engine::Apply(AddressSpace& space, MemoryEvent& event) {
  using enum MemoryEvent::Kind;
  if (space.agent() != nullptr) space.agent()->channel().faults_starved = faults_.Starved(space);
  if (event.kind == kRemove) mappings_.Add(space, {MappingEvent::Kind::kRemove, event.pages});
  if (event.kind == kUnmap) mappings_.Add(space, {MappingEvent::Kind::kUnmap, event.pages});
  if (event.kind == kRemap)
    mappings_.Add(space, {MappingEvent::Kind::kRemap, event.pages, event.remapped_to});
  if (event.kind != kFork) return {};
  if (space.habits().has_found) job_.port.OnFoundMemoryChanged(space, true);
  const Result<AddressSpace*> child = AddSpace(std::move(event.child), space.signal_pages().begin);
  if (!child) return child.error();
  forks_.OnFork(space, **child);
  read_ahead_.passes().OnFork(space, **child);
  probe_at_ = std::min(probe_at_, job_.now + milliseconds(1));
  return {};
}

bool Engine::ServeMisses(bool retry) {
  const bool worked = page_ins_.InstallMissed(retry, !faults_.crowded());
  faults_.OnPageIns(page_ins_.ended());
  faults_.Wake();
  return worked;
}

Result<bool> Engine::Serve() {
  // The kernel does not say when to ask again after EAGAIN. So that is done after any work, and ever less
  // often.
  const bool retry = job_.now >= retry_at_;
  if (retry) retry_at_ = job_.now + std::min<Duration>((job_.now - worked_at_) / 4, milliseconds(20));
  bool worked = false;
  for (AddressSpace* space : job_.spaces.all()) {
    worked = (retry && MappingEvents::HasWork(*space) && mappings_.Settle(*space)) || worked;
    worked = (retry && Forks::HasWork(*space) && forks_.Run(*space)) || worked;
  }
  worked = faults_.OnRoom() || worked;
  worked = ServeMisses(retry) || worked;
  if (read_ahead_.FetchExpected()) {
    ServeMisses(false);
    worked = true;
  }
  worked = page_ins_.InstallAhead(retry) || worked;
  faults_.OnPageIns(page_ins_.ended());
  worked = faults_.OnRoom() || worked;
  worked = (retry && faults_.retrying() && faults_.Retry()) || worked;
  worked = (retry && requests_.retrying() && requests_.Retry()) || worked;
  faults_.Wake();
  if (job_.store.LossReason()) job_.failure = job_.store.LossReason();
  if (job_.failure) return *job_.failure;
  if (worked) NoteWork();
  return worked;
}

bool Engine::Maintain(bool spinning) {
  faults_.CountStalls();
  job_.awaited.Expire(job_.now);
  bool worked = evictor_.Run(spinning);
  for (AddressSpace* space : job_.spaces.all()) {
    worked = found_.Run(*space) || worked;
    worked = (Scanner::HasWork(*space) && scanner_.Run(*space)) || worked;
    worked = (callers_.any() && callers_.Release(*space, faults_.Waits(*space))) || worked;
  }
  worked = inherited_.Run() || worked;
  worked = read_ahead_.Run() || worked;
  worked = (job_.all_local && fetch_all_.Run()) || worked;
  hits_.Run();
  AnnouncePressure();
  if (job_.now >= probe_at_) ProbeSpaces();
  for (size_t i = job_.spaces.all().size(); i-- > 0;) {
    if (job_.spaces.all()[i]->state() != SpaceState::kEnded) continue;
    Remove(*job_.spaces.all()[i]);
    worked = true;
  }
  if (worked) NoteWork();
  return worked;
}

bool Engine::Retrying() const {
  return faults_.retrying() || requests_.retrying() || callers_.any() || found_.HasWork() ||
         page_ins_.backlog() || (job_.all_local && !fetch_all_.done()) ||
         std::ranges::any_of(job_.spaces.all(), [](const AddressSpace* space) {
           return MappingEvents::HasWork(*space) || Forks::HasWork(*space) || Scanner::HasWork(*space);
         });
}

Time Engine::PrepareToSleep() {
  const std::optional<Duration> store_limit = job_.store.PrepareToSleep();
  Time deadline = std::min({store_limit ? job_.now + *store_limit : Time::max(), evictor_.Deadline(),
                            inherited_.Deadline(), hits_.Deadline(), faults_.Deadline()});
  if (Retrying()) deadline = std::min(deadline, std::max(retry_at_, job_.now + microseconds(100)));
  for (const AddressSpace* space : job_.spaces.all()) {
    if (NeedsProbing(*space)) deadline = std::min(deadline, probe_at_);
    if (space->agent() != nullptr && !space->agent()->PrepareToSleep()) deadline = job_.now;
  }
  return deadline;
}

void Engine::AttachAgent(AddressSpace& space, std::unique_ptr<AgentPort> agent, bool forked) {
  if (space.agent() != nullptr) DetachAgent(space);
  agent->channel().idle_heap_limit = idle_heap_limit_;
  if (!forked) space.habits().joined_late = job_.statistics.found_shared_pages_evicted > 0;
  // Only a child waits before its pages are charged.
  space.Attach(std::move(agent), forked ? job_.now : Time());
  evictor_.RetryRange(space, kAllPages);
}

void Engine::DetachAgent(AddressSpace& space) {
  evictor_.pending().Abandon(space);
  requests_.Abandon(space.id());
  space.Detach(job_.now);
  probe_at_ = job_.now;
  NoteWork();
}

// Nothing announces the end of a space that has no agent, or of the last thread beside an agent.
bool Engine::NeedsProbing(const AddressSpace& space) {
  return space.agent() == nullptr || space.agent()->channel().watch_threads;
}

void Engine::ProbeSpaces() {
  Duration wait = milliseconds(200);
  for (AddressSpace* space : job_.spaces.all()) {
    if (!NeedsProbing(*space)) continue;
    if (space->agent() != nullptr) {
      if (space->agent()->port().Alone()) space->agent()->port().Send(AgentMessage::kAlone);
    } else if (space->memory().Alive()) {
      wait = std::min<Duration>(wait, (job_.now - space->since()) / 4 + milliseconds(1));
    } else {
      space->End();
    }
  }
  probe_at_ = job_.now + wait;
}

void Engine::Remove(AddressSpace& space) {
  if (space.agent() != nullptr) DetachAgent(space);
  // Its children wait for its last events.
  if (space.changes().has_forks) mappings_.Abandon(space);
  callers_.Forget(space.id());
  found_.Forget(space.id());
  faults_.Forget(space.id());
  requests_.Forget(space.id());
  read_ahead_.Forget(space.id());
  page_ins_.Forget(space.id());
  evictor_.Forget(space.id());
  hits_.Forget(space.id());
  job_.spaces.Remove(space.id());
}

void Engine::AnnouncePressure() {
  const bool binds = idle_heap_limit_ != 0 || job_.budget.resident() > job_.budget.pages() / 4 * 3;
  const uint64_t limit =
      binds ? std::clamp<uint64_t>(job_.statistics.budget_bytes / 16, kMiB / 2, 64 * kMiB) : 0;
  if (std::exchange(idle_heap_limit_, limit) == limit) return;
  for (const AddressSpace* space : job_.spaces.all()) {
    if (space->agent() != nullptr) space->agent()->channel().idle_heap_limit = limit;
  }
}

void Engine::SetBudget(uint64_t bytes, uint64_t ceiling) {
  job_.budget.SetCeiling(PageCount(ceiling / kPageSize));
  job_.statistics.budget_bytes = bytes;
  job_.policy.SetCapacity(job_.budget.pages());
  prefetch_.SetCapacity(job_.budget.pages());
}

void Engine::KeepAllLocal(bool on) {
  if (std::exchange(job_.all_local, on) != on) fetch_all_.Restart();
  job_.statistics.all_local = on;
  NoteWork();
}

void Engine::UpdateStatistics() {
  Statistics& statistics = job_.statistics;
  statistics.store = job_.store.Counters();
  statistics.remote_bytes = statistics.store.remote_bytes;
  statistics.pages_degraded = statistics.store.pages_degraded;
  statistics.prefetch_used = prefetch_.pages_used();
  statistics.unevictable_bytes = job_.budget.unevictable().bytes();
  statistics.uncharged_bytes = 0;
  statistics.has_uncounted_memory = found_.HasWork();
  for (const AddressSpace* space : job_.spaces.all()) {
    if (space->agent() == nullptr) continue;
    statistics.uncharged_bytes += space->uncharged().bytes();
    statistics.has_uncounted_memory |= space->scans().IsDue(kAllPages);
  }
  // A page that several processes share has been counted for each.
  if (job_.spaces.all().size() > 1)
    statistics.uncharged_bytes = std::min(statistics.uncharged_bytes, statistics.most_uncharged_bytes);
  const uint64_t still_held =
      std::min(PageCount(statistics.found_shared_pages_evicted).bytes(), statistics.relatives_bytes);
  statistics.saved_bytes = Less(PageCount(statistics.store.pages).Less(job_.frames.stored()).bytes(),
                                still_held + statistics.pager_bytes);
  statistics.misses_saved_by_a_page = job_.policy.misses_saved_by_a_page();
  statistics.miss_curve = job_.policy.miss_curve();
  statistics.smaller_miss_curve = job_.policy.smaller_miss_curve();
}

void Engine::CheckInvariants(std::vector<uint32_t> references) const {
  page_ins_.CheckInvariants(references);
  job_.CheckInvariants(std::move(references));
}

}  // namespace farheap
