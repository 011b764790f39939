#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/base/clock.h"
#include "pager/core/state/page_table.h"
#include "pager/linux/agent_link.h"
#include "pager/linux/kill_on_close.h"
#include "pager/linux/userfault.h"
#include "pager/policy/write_guess.h"

namespace farheap {

// What the program has said about a range, and the kernel does not tell.
struct Advice {
  uint32_t pins = 0;
  bool stack = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;
  bool guard = false;

  bool keep_local() const { return pins > 0 || stack; }
  bool operator==(const Advice&) const = default;
};

// A remap event that has not been applied yet, because the next events may show that it is too long.
struct PendingRemap {
  PageRange from;
  PageNumber to = 0;
  PageNumber cut_at = 0;  // Where the last unmap event began, if it ended with `from`.

  PageRange target() const { return {to, to + from.size()}; }
};

// One address space of the job.
struct AddressSpace {
  AddressSpace(SpaceId id, Userfault userfault) : id(id), userfault(std::move(userfault)) {}

  SpaceId id;
  Userfault userfault;
  PageTable pages;
  RangeMap<Advice, std::vector> advice;  // By page number.
  // Ranges of unmap events that may have had no effect. Each run has its own number, and the same events
  // cover all of it, so it is either all gone or all there.
  RangeMap<uint64_t, std::vector> unmapped;
  std::optional<PendingRemap> remap;
  WriteGuess write_guess;
  uint64_t token = 0;
  PageNumber signal_pages = 0;
  // Null in a child until its agent has called, and for good after a raw clone.
  std::unique_ptr<AgentLink> agent;
  pid_t pid = 0;  // Of the last agent.
  // Stops a process that has no agent if the pager and the keeper both die.
  std::unique_ptr<KillOnClose> kill_on_close;
  bool paused = false;
  bool kept_local = false;
  bool watch_threads = false;
  bool ended = false;
  bool orphaned = false;  // Its process was killed in mid-eviction. A vfork child may still be using it.
  std::optional<PageNumber> needs_lost_page;

  size_t uncounted = 0;
  PageNumber count_from = 0;  // No uncounted page lies below.
  // Where the open request has got to, if it takes more than one try.
  std::optional<PageNumber> request_progress;
  // When the space last gained or lost its agent.
  Time since;
  Time probe_at;

  bool Evictable() const { return agent && !paused && !kept_local && !agent->stalled(); }
  bool InMappingCall() const { return agent && agent->channel().mapping_calls > 0; }
  bool Unsettled() const { return remap || unmapped.runs() > 0; }
  // Whether it is not known yet what lies at this address. Nothing may be put there or taken from there.
  bool Unsettled(PageNumber number) const {
    return unmapped.At(number) != 0 ||
           (remap && (remap->from.Contains(number) || remap->target().Contains(number)));
  }
};

// The live address spaces.
class AddressSpaces {
 public:
  AddressSpace& Add(Userfault userfault, Time now);
  void Remove(SpaceId id);
  AddressSpace* Find(SpaceId id) const;
  // Adding a space invalidates iterators, but no pointer.
  const std::vector<AddressSpace*>& all() const { return live_; }

 private:
  std::vector<std::unique_ptr<AddressSpace>> by_id_;
  std::vector<AddressSpace*> live_;
};

}  // namespace farheap
