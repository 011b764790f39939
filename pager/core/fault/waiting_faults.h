#pragma once

#include <map>
#include <vector>

#include "pager/core/fault/passes.h"

namespace farheap {

struct Fault {
  PageKey key;
  Time since;
  pid_t thread = 0;
  uint16_t offset = 0;
  bool write = false;
  bool write_protected = false;
  bool by_agent = false;
  bool missed = false;  // It has waited for a remote page.
  bool waited = false;
  bool has_turn = false;  // It is the first of those that wait for room.
  bool in_crowd = false;  // Several others have waited along with it.
  Pass pass = Pass::kNone;
};

// The faults that cannot be served yet, by what they wait for, and the wakes that are owed to the others.
//
// For each wake, the kernel looks at every thread that waits in the address space. So a crowd is served in
// the order of its addresses, and woken by as few ranges as will do.
class WaitingFaults {
 public:
  explicit WaitingFaults(JobState& job) : job_(job) {}

  bool crowded() const { return for_page_.size() + count_for_room() >= kCrowd; }

  void WaitForPage(const Fault& fault) { for_page_.emplace(fault.key, fault); }
  // Moves the faults on these pages to the end of `faults`.
  void TakeForPages(SpaceId space, PageRange pages, std::vector<Fault>& faults);

  void WaitForRoom(const Fault& fault) { for_next_round_.push_back(fault); }
  size_t count_for_room() const { return round_.size() + for_next_round_.size(); }
  // There must be one. They are taken in rounds, so a later fault never keeps an earlier one out for long.
  Fault TakeForRoom();

  void WaitForRetry(const Fault& fault) { for_retry_.push_back(fault); }
  bool retrying() const { return !for_retry_.empty(); }
  std::vector<Fault> TakeForRetry() { return std::exchange(for_retry_, {}); }

  void WakeLater(PageKey page) { to_wake_.push_back(page); }
  void Wake();

  // Whether a fault of the space has been waiting since then.
  bool WaitsSince(SpaceId space, Time time) const;
  void Forget(SpaceId space);

 private:
  static constexpr size_t kCrowd = 3;

  // Stops when `visit(const Fault&)` returns true.
  template <typename Visit>
  bool Any(Visit visit) const;

  JobState& job_;
  std::multimap<PageKey, Fault> for_page_;
  std::vector<Fault> round_;  // These wait for room. The lowest address is last.
  std::vector<Fault> for_next_round_;
  std::vector<Fault> for_retry_;
  std::vector<PageKey> to_wake_;
  std::vector<bool> ends_range_;  // By the index in `to_wake_`.
};

}  // namespace farheap
