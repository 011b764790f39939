#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/clock.h"
#include "pager/agent_link.h"
#include "pager/page_table.h"
#include "pager/policy/write_guess.h"
#include "pager/userfault.h"

namespace farheap {

// What the program has said about a range, and the kernel does not tell.
struct Advice {
  uint32_t pins = 0;
  bool stack = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;

  bool keep_local() const { return pins > 0 || stack; }
  bool operator==(const Advice&) const = default;
};

// One address space of the job.
struct Space {
  Space(SpaceId id, Userfault userfault) : id(id), userfault(std::move(userfault)) {}

  SpaceId id;
  Userfault userfault;
  PageTable pages;
  RangeMap<Advice, std::vector> advice;  // By page number.
  WriteGuess write_guess;
  uint64_t token = 0;
  PageNumber signal_pages = 0;
  // Null in a child until its agent has called, and for good after a raw clone.
  std::unique_ptr<AgentLink> agent;
  bool paused = false;
  bool watch_threads = false;
  bool ended = false;
  bool damaged = false;  // Its agent died holding the only copy of a page.

  size_t uncounted = 0;
  PageNumber count_from = 0;  // No uncounted page lies below.
  // Where the open request has got to, if it takes more than one try.
  std::optional<PageNumber> request_progress;
  // When the space last gained or lost its agent.
  Time since;
  Time probe_at;

  bool Evictable() const { return agent && !paused && !agent->stalled(); }
};

// The live address spaces.
class Spaces {
 public:
  Space& Add(Userfault userfault, Time now);
  void Remove(SpaceId id);
  Space* Find(SpaceId id) const;
  // Adding a space invalidates iterators, but no pointer.
  const std::vector<Space*>& all() const { return live_; }

 private:
  std::vector<std::unique_ptr<Space>> by_id_;
  std::vector<Space*> live_;
};

}  // namespace farheap
