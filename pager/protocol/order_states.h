#pragma once

// The states of an eviction order, and every change that the pager or the agent may make to one.

#include <atomic>
#include <cstdint>

namespace farheap {

enum class EvictionStatus : uint8_t {
  kCancelled,  // The orders of a new channel are in this state too.
  kPending,
  // By UFFDIO_MOVE, with the event lock held:
  kMoving,
  kMoved,
  kInterrupted,  // A stopped agent may have moved the page, and the pager cannot read it.
  // By protect, copy and drop, with the process's mapping lock held:
  kCopying,
  kSaved,
  kDropTried,  // The remove event, or its absence, tells whether it worked.
  // The page stays:
  kAbsent,
  kRefused,
  kKept,
  kLockBusy,
  kSkipped,
};

class StatusSet {
 public:
  template <typename... Statuses>
  constexpr explicit StatusSet(Statuses... statuses) : bits_((Bit(statuses) | ...)) {}

  // The program can overwrite the channel, so the status may be any number.
  constexpr bool Contains(EvictionStatus status) const {
    return status <= EvictionStatus::kSkipped && (bits_ & Bit(status)) != 0;
  }

 private:
  static constexpr unsigned Bit(EvictionStatus status) { return 1U << static_cast<unsigned>(status); }

  unsigned bits_;
};

struct OrderTransition {
  const char* name;
  StatusSet from;
  EvictionStatus to;
  const char* when;
};

// Each side's code takes only its own type.
struct PagerTransition : OrderTransition {};
struct AgentTransition : OrderTransition {};

// The agent leaves each order in one of these.
inline constexpr StatusSet kOrderEnded(EvictionStatus::kCancelled, EvictionStatus::kMoved,
                                       EvictionStatus::kInterrupted, EvictionStatus::kDropTried,
                                       EvictionStatus::kAbsent, EvictionStatus::kRefused,
                                       EvictionStatus::kKept, EvictionStatus::kLockBusy,
                                       EvictionStatus::kSkipped);

namespace by_pager {

using enum EvictionStatus;

inline constexpr PagerTransition kIssue{{"Issue", kOrderEnded, kPending, "a page is to leave"}};
inline constexpr PagerTransition kCancel{
    {"Cancel", StatusSet(kPending, kCopying), kCancelled, "the page is needed, or its mapping changes"}};
inline constexpr PagerTransition kWithhold{{"Withhold", StatusSet(kPending), kKept,
                                            "the look at the process has not shown that the page may leave"}};
inline constexpr PagerTransition kRecover{
    {"Recover", StatusSet(kMoving, kInterrupted), kMoved,
     "the agent is stopped or dead, and the page is clean or the pager has read it from the staging area"}};
inline constexpr PagerTransition kRevoke{{"Revoke", StatusSet(kMoving, kInterrupted), kCancelled,
                                          "the agent is stopped or dead, and its staging area has zeros"}};
inline constexpr PagerTransition kInterrupt{
    {"Interrupt", StatusSet(kMoving), kInterrupted,
     "the agent is stopped or dead, and its staging area cannot be read"}};

inline constexpr PagerTransition kAll[] = {kIssue, kCancel, kWithhold, kRecover, kRevoke, kInterrupt};

}  // namespace by_pager

namespace by_agent {

using enum EvictionStatus;

inline constexpr AgentTransition kStartMove{
    {"StartMove", StatusSet(kPending), kMoving, "it has taken the event lock"}};
inline constexpr AgentTransition kFinishMove{{"FinishMove", StatusSet(kCancelled, kMoving, kInterrupted),
                                              kMoved,
                                              "the page has moved, whatever the pager concluded meanwhile"}};
inline constexpr AgentTransition kStartCopy{
    {"StartCopy", StatusSet(kPending), kCopying, "the page cannot move, and may be dropped"}};
inline constexpr AgentTransition kFinishCopy{
    {"FinishCopy", StatusSet(kCopying), kSaved,
     "the page is write-protected, and its bytes are in the channel"}};
inline constexpr AgentTransition kFinishDrop{
    {"FinishDrop", StatusSet(kSaved), kDropTried, "`MADV_DONTNEED` has returned"}};
inline constexpr AgentTransition kTryAgain{
    {"TryAgain", StatusSet(kMoving, kCopying), kPending, "the page is to be tried alone, or in another way"}};
inline constexpr AgentTransition kFindAbsent{{"FindAbsent", StatusSet(kMoving), kAbsent, "there is no page"}};
inline constexpr AgentTransition kRefuse{{"Refuse", StatusSet(kPending, kMoving), kRefused,
                                          "the page is pinned or shared, or there is no staging area"}};
inline constexpr AgentTransition kKeep{
    {"Keep", StatusSet(kPending, kCopying), kKept,
     "the page cannot move, and is found memory, locked, unreadable or perhaps pinned"}};
inline constexpr AgentTransition kFindLockBusy{
    {"FindLockBusy", StatusSet(kPending), kLockBusy,
     "a mapping call holds the mapping lock, or has come since the last look for pins"}};
inline constexpr AgentTransition kSkip{
    {"Skip", StatusSet(kPending, kMoving, kInterrupted, kCopying), kSkipped,
     "the kernel refuses for now, because a mapping call is under way or the move was revoked"}};

inline constexpr AgentTransition kAll[] = {kStartMove,  kFinishMove,   kStartCopy,  kFinishCopy,
                                           kFinishDrop, kTryAgain,     kFindAbsent, kRefuse,
                                           kKeep,       kFindLockBusy, kSkip};

}  // namespace by_agent

// An order's state, in memory that both processes write. Only a transition changes it.
class OrderStatus {
 public:
  EvictionStatus get() const { return status_.load(); }
  bool is(EvictionStatus status) const { return get() == status; }

  // False, and nothing changes, if the order is in no state that the transition starts from. The other side
  // may have come first.
  bool Take(const OrderTransition& transition) {
    for (EvictionStatus status = get(); transition.from.Contains(status);) {
      if (status_.compare_exchange_weak(status, transition.to)) return true;
    }
    return false;
  }

 private:
  std::atomic<EvictionStatus> status_;
};

}  // namespace farheap
