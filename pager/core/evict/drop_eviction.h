#pragma once

#include <optional>

#include "pager/core/state/agent.h"

namespace farheap {

// The pager's side of eviction by protect, copy and MADV_DONTNEED, for the pages that cannot move. The agent
// needs its process's mapping lock for that, and cannot see pins.
class DropEviction {
 public:
  // From this point on the order cannot be cancelled, and the page's bytes are in the channel.
  static bool IsDropping(EvictionStatus status) {
    return status == EvictionStatus::kSaved || status == EvictionStatus::kDropTried;
  }

  // Tells an agent that wants to drop pages whether its process has pinned memory.
  static void AnswerAboutPins(Agent& agent, Time now) {
    AgentChannel& channel = agent.channel();
    if (now < agent.find_pins_at || !channel.wants_to_drop.exchange(false)) return;
    const uint32_t protections = channel.protections;
    const AgentPort::PinSearch search = agent.port().FindPins();
    channel.protections_without_pins = search.may_have_pins ? protections - 1 : protections;
    channel.pins_found = search.may_have_pins;
    // The search takes long in a process with many descriptors.
    agent.find_pins_at = now + 20 * search.cost;
  }

  // Whether a mapping call has kept all pages from leaving for a while. It may itself be waiting for a fault.
  bool LockedOut() const { return busy_since_ && busy_at_ - *busy_since_ > std::chrono::milliseconds(20); }
  void NoteLockBusy(Time now) {
    busy_since_ = busy_since_.value_or(now);
    busy_at_ = now;
  }
  void NoteProgress() { busy_since_.reset(); }

 private:
  std::optional<Time> busy_since_;
  Time busy_at_;  // The latest report. An agent that is merely slow is waited for.
};

}  // namespace farheap
