#pragma once

#include <optional>
#include <vector>

#include "pager/core/state/agent.h"
#include "pager/core/state/inheritance.h"
#include "pager/core/state/page_table.h"
#include "pager/policy/write_guess.h"

namespace farheap {

enum class SpaceState : uint8_t {
  kNoAgent,  // Its faults are served, but nothing can leave.
  kActive,
  kPaused,  // It has an agent, and has asked that nothing leave for now.
  kEnded,
};

// One address space of the job.
class AddressSpace {
 public:
  AddressSpace(SpaceId id, std::unique_ptr<MemoryPort> memory, PageTableOwner& owner, PageNumber signal_pages,
               Time now)
      : id_(id), memory_(std::move(memory)), signal_pages_(signal_pages), since_(now), pages_(owner) {}

  SpaceId id() const { return id_; }
  MemoryPort& memory() const { return *memory_; }
  PageTable& pages() { return pages_; }
  const PageTable& pages() const { return pages_; }
  WriteGuess& write_guess() { return write_guess_; }
  PageRange signal_pages() const { return {signal_pages_, signal_pages_ + int{kSignalPages}}; }
  // Null in a child until its agent has called, and for good after a raw clone.
  Agent* agent() const { return agent_.get(); }
  // For messages.
  pid_t pid() const { return pid_; }
  // When it was made, or last gained or lost its agent.
  Time since() const { return since_; }

  // Makes this new space a copy of the one that it was forked from.
  void InheritFrom(AddressSpace& parent, Time now, bool advice_is_known) {
    pages_.ForkFrom(parent.pages_);
    inheritance_ = parent.inheritance_.ForChild(parent.id_, now, advice_is_known);
  }
  Habits& habits() { return inheritance_.habits; }
  const Habits& habits() const { return inheritance_.habits; }
  AdviceMap& advice() { return inheritance_.advice; }
  const AdviceMap& advice() const { return inheritance_.advice; }
  OpenChanges& changes() { return inheritance_.changes; }
  const OpenChanges& changes() const { return inheritance_.changes; }
  UnmarkedPages& unmarked() { return inheritance_.unmarked; }
  const UnmarkedPages& unmarked() const { return inheritance_.unmarked; }
  Scans& scans() { return inheritance_.scans; }
  const Scans& scans() const { return inheritance_.scans; }
  ForkDuties& fork_duties() { return inheritance_.fork_duties; }
  const ForkDuties& fork_duties() const { return inheritance_.fork_duties; }
  // Only PageStates changes this.
  PageCount& uncharged() { return inheritance_.uncharged; }
  PageCount uncharged() const { return inheritance_.uncharged; }

  // Its life. Each of these checks the state that it starts from.
  SpaceState state() const { return state_; }
  void Attach(std::unique_ptr<AgentPort> port, Time since);
  void Pause();
  void Resume();
  void Detach(Time now);
  void End() { state_ = SpaceState::kEnded; }

  // Its process was killed in mid-eviction. A vfork child may still be using it.
  void Orphan() { orphaned_ = true; }
  bool orphaned() const { return orphaned_; }
  // The space that this one was forked from, where no fork event said so. It is only a hint.
  std::optional<SpaceId> parent;
  // For a process that never has an agent.
  void SuggestPid(pid_t pid) { pid_ = pid_ != 0 ? pid_ : pid; }

  // It has no agent, but lets the pager catch up before a mapping grows.
  void ExpectWaitsBeforeGrowth() { waits_before_growth_ = true; }
  bool waits_before_growth() const { return waits_before_growth_; }

  // It has no preload, so all of its memory is found.
  void NoteInjected() { habits().injected = habits().has_found = habits().may_find = true; }
  // Nothing is ever evicted again, from this space or its children.
  void KeepLocal() { habits().kept_local = true; }
  bool kept_local() const { return habits().kept_local; }
  bool Evictable() const { return state_ == SpaceState::kActive && !kept_local() && !agent_->stalled(); }
  // Whether it probably lacks an agent only because its process is starting or ending.
  bool StartingOrEnding(Time now) const {
    return state_ == SpaceState::kEnded ||
           (!agent_ && !waits_before_growth_ && now - since_ < std::chrono::milliseconds(250));
  }
  bool HasOrders() const { return agent_ && agent_->busy(); }
  bool InMappingCall() const { return agent_ && agent_->channel().mapping_calls > 0; }
  bool Reported(PageNumber number) const { return advice().At(number).reported; }
  // A drop is safe only while the preload's lock keeps mapping calls away from it.
  bool MayDrop(PageNumber number) const { return Reported(number) && !habits().unmaps_unannounced; }
  // Whether a page that is put in now may vanish, although no event says so any more.
  bool MayVanish(PageNumber number) const {
    return habits().discards_unannounced || InMappingCall() || !Reported(number);
  }

  // A change is unsettled from its event until the kernel has shown what it did. Meanwhile nothing may be put
  // at its addresses or taken from them.
  bool Unsettled() const { return changes().any() || unmarked().inherited; }
  bool Unsettled(PageNumber number) const { return changes().Cover(number) || unmarked().inherited; }

 private:
  const SpaceId id_;
  const std::unique_ptr<MemoryPort> memory_;
  const PageNumber signal_pages_;
  SpaceState state_ = SpaceState::kNoAgent;
  std::unique_ptr<Agent> agent_;
  pid_t pid_ = 0;
  Time since_;
  bool orphaned_ = false;
  bool waits_before_growth_ = false;
  PageTable pages_;
  Inheritance inheritance_;
  WriteGuess write_guess_;
};

// The live address spaces.
class AddressSpaces {
 public:
  explicit AddressSpaces(PageTableOwner& owner) : owner_(owner) {}
  Result<AddressSpace*> Add(std::unique_ptr<MemoryPort> memory, PageNumber signal_pages, Time now);
  void Remove(SpaceId id);
  AddressSpace* Find(SpaceId id) const;
  // The space with the lowest id from this one on, or null.
  AddressSpace* FirstFrom(SpaceId id) const;
  // Adding a space invalidates iterators, but no pointer.
  const std::vector<AddressSpace*>& all() const { return live_; }

 private:
  PageTableOwner& owner_;
  std::vector<std::unique_ptr<AddressSpace>> by_id_;
  std::vector<AddressSpace*> live_;
};

}  // namespace farheap
