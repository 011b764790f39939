#pragma once

#include <array>
#include <cstdint>

namespace farheap::testing {

// What the fakes can bring about. A run of the fuzzer that misses one of these fails.
enum class Situation : uint8_t {
  kEventOvertaken,
  kTwoThreadsWaitForOnePage,
  kLazilyFreedPageDropped,
  kRegisterFailed,
  kStaleMappingsReported,
  kReportedAndFoundMemory,
  kUnfollowedFork,
  kChildWithoutAgent,
  kOrphanedSpace,
  kBudgetChecked,
};

inline constexpr std::array kSituationNames = {
    "other threads' events overtake an event",
    "two threads wait for one page",
    "the kernel drops a lazily freed page",
    "a range cannot be registered",
    "the finder reports mappings that have changed",
    "a process has both reported and found memory",
    "an ordinary user's process forks",
    "a child goes without an agent",
    "a vfork child outlives a killed process",
    "the budget is checked while it binds",
};

}  // namespace farheap::testing
