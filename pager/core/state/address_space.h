#pragma once

#include <optional>
#include <vector>

#include "common/base/range_map.h"
#include "pager/core/state/agent.h"
#include "pager/core/state/page_table.h"
#include "pager/policy/write_guess.h"

namespace farheap {

// What the program has said about a range, and the kernel does not tell.
struct Advice {
  uint32_t pins = 0;
  bool stack = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;
  bool guard = false;
  bool found = false;  // The preload has not seen this mapping.

  bool keep_local() const { return pins > 0 || stack; }
  bool operator==(const Advice&) const = default;
};

// A private anonymous mapping, as /proc showed it a moment ago.
struct FoundMapping {
  PageRange pages;
  bool accessible = true;
};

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
  const RangeMap<PageNumber, Advice>& advice() const { return advice_; }
  PageRange signal_pages() const { return {signal_pages_, signal_pages_ + int{kSignalPages}}; }
  // Null in a child until its agent has called, and for good after a raw clone.
  Agent* agent() const { return agent_.get(); }
  // For messages.
  pid_t pid() const { return pid_; }
  // When it was made, or last gained or lost its agent.
  Time since() const { return since_; }
  PageCount uncharged() const { return uncharged_; }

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

  // Nothing is ever evicted again, from this space or its children.
  void KeepLocal() { kept_local_ = true; }
  bool kept_local() const { return kept_local_; }
  bool Evictable() const { return state_ == SpaceState::kActive && !kept_local_ && !agent_->stalled(); }
  // Whether it probably lacks an agent only because its process is starting or ending.
  bool Passing(Time now) const {
    return state_ == SpaceState::kEnded ||
           (!agent_ && !waits_before_growth_ && now - since_ < std::chrono::milliseconds(250));
  }
  bool HasOrders() const { return agent_ && agent_->busy(); }
  bool InMappingCall() const { return agent_ && agent_->channel().mapping_calls > 0; }
  // Whether the page is in memory that no preload reports on. See FoundMemory.
  bool Found(PageNumber number) const { return injected_ || (has_found_ && advice_.At(number).found); }
  bool has_found() const { return has_found_; }
  // It has no preload, so all of its memory is found.
  void NoteInjected() { injected_ = has_found_ = may_find_ = true; }
  bool injected() const { return injected_; }
  // The preload has reported every mapping that it knows.
  void AllowFinding() { may_find_ = true; }
  bool may_find() const { return may_find_; }
  // Counts the remove events in found memory.
  uint64_t removals() const { return removals_; }
  // A found page has left, or has moved before it was marked.
  void NoteUnmarked(PageNumber number) { unmarked_.push_back(number); }
  // Whether a page that is put in now may be dropped by a call whose event has been read already.
  bool MayBeDiscarding() const { return discards_unannounced_ || InMappingCall(); }

  // An unmap or remap is unsettled from its event until the kernel has shown what it did. Meanwhile nothing
  // may be put at its addresses or taken from them.
  bool Unsettled() const { return remap_ || verifying_ || unmapped_.runs() > 0; }
  bool Unsettled(PageNumber number) const {
    return Unsettled() &&
           (verifying_ || unmapped_.At(number) != 0 || (remap_ && remap_->Touches(OnePage(number))));
  }
  Time unsettled_since() const { return unsettled_since_; }

 private:
  friend class PageStates;  // Counts the uncharged pages.
  friend class Forks;       // Copies a space.
  friend class FoundMemory;
  friend class MappingEvents;  // Keeps the advice and the unsettled ranges.

  // It waits for the next events, which may show that it is too long.
  struct PendingRemap {
    struct Event {
      enum class Kind : uint8_t { kRemove, kUnmap, kRemap } kind;
      PageRange pages;
      PageNumber to{};
    };

    PageRange from;
    PageNumber to{};
    std::optional<PageNumber> cut_at;  // Where the last unmap event began, if it ended with `from`.
    std::vector<Event> later;          // Other threads' events, which wait until the length is known.

    PageRange target() const { return {to, to + from.size()}; }
    bool Touches(PageRange pages) const {
      return !later.empty() || pages.Overlaps(from) || pages.Overlaps(target());
    }
  };

  const SpaceId id_;
  const std::unique_ptr<MemoryPort> memory_;
  const PageNumber signal_pages_;
  SpaceState state_ = SpaceState::kNoAgent;
  std::unique_ptr<Agent> agent_;
  pid_t pid_ = 0;
  Time since_;
  bool kept_local_ = false;
  bool orphaned_ = false;
  PageTable pages_;
  PageCount uncharged_;
  // Where pages that a fork shares may still be writable.
  std::vector<PageRange> to_protect_;
  WriteGuess write_guess_;

  RangeMap<PageNumber, Advice> advice_;
  // Ranges of unmap events that may have had no effect. Each run has its own number, and the same events
  // cover all of it, so it is either all gone or all there.
  RangeMap<PageNumber, uint64_t> unmapped_;
  std::optional<PendingRemap> remap_;
  Time unsettled_since_;
  bool injected_ = false;
  bool has_found_ = false;
  bool may_find_ = false;
  std::vector<PageNumber> unmarked_;  // Has every found page that is away and not marked.
  bool verifying_ = false;            // A fork has copied those, and may have left them out.
  std::vector<FoundMapping> to_track_;
  std::vector<PageRange> to_adopt_;
  // Where a madvise may still be about to drop pages, with the number of its remove event.
  RangeMap<PageNumber, uint64_t> removed_;
  uint64_t removals_ = 0;
  bool discards_unannounced_ = false;
  // An ancestor without an agent could not report MADV_DONTFORK, so the table may have pages that a fork left
  // out.
  bool may_have_left_out_pages_ = false;
  bool waits_before_growth_ = false;  // It has no agent, but lets the pager catch up before a mapping grows.
};

// The live address spaces.
class AddressSpaces {
 public:
  explicit AddressSpaces(PageTableOwner& owner) : owner_(owner) {}
  Result<AddressSpace*> Add(std::unique_ptr<MemoryPort> memory, PageNumber signal_pages, Time now);
  void Remove(SpaceId id);
  AddressSpace* Find(SpaceId id) const;
  // Adding a space invalidates iterators, but no pointer.
  const std::vector<AddressSpace*>& all() const { return live_; }

 private:
  PageTableOwner& owner_;
  std::vector<std::unique_ptr<AddressSpace>> by_id_;
  std::vector<AddressSpace*> live_;
};

}  // namespace farheap
