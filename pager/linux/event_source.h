#pragma once

#include <bit>
#include <cstdint>

namespace farheap {

// What a descriptor in the pager's Poller stands for.
struct EventSource {
  enum Kind : uint32_t {
    kUserfault,
    kGate,
    kAgent,
    kListener,
    kCaller,
    kCommand,
    kSurvivor,
    kTasks,
    kHost,
    kStore,
    kControl,
    kSignal,
    kMetrics
  };

  static EventSource Of(uint64_t token) { return std::bit_cast<EventSource>(token); }
  uint64_t token() const { return std::bit_cast<uint64_t>(*this); }

  Kind kind;
  uint32_t id;
};

}  // namespace farheap
