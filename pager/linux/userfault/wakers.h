#pragma once

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <memory>
#include <vector>

#include "pager/linux/userfault/waker.h"

namespace farheap {

// Follows the threads that fault from core to core, and keeps a Waker on those cores.
class Wakers {
 public:
  // The cores that this process may use. None if it may use only one core's time, or if a seccomp filter
  // would kill a waker.
  static cpu_set_t UsableCores();

  explicit Wakers(const cpu_set_t& cores = {}) : cores_(cores) {}

  // `process` is zero if it is not known.
  void NoteFault(int userfault, PageNumber page, pid_t process, pid_t thread);
  // The waker that can wake the last thread that faulted on these pages right now, or null.
  Waker* Find(int userfault, PageRange pages);

  // Call on each turn of the event loop. Repeats late wakes, and now and then looks up a thread's core and
  // puts a waker there. Wakers are used only while the loop is `spinning`, since a sleeping loop repeats no
  // wake.
  void Run(Time now, bool spinning);
  // Call before the process exits, which waits for every thread.
  void Stop();
  uint64_t wakes() const;

 private:
  struct Fault {
    int userfault = -1;
    PageNumber page{};
    pid_t thread = 0;
  };

  struct Place {
    pid_t thread = 0;
    Waker* waker = nullptr;
    Time seen_at;
  };

  Place& PlaceOf(pid_t thread) { return places_[static_cast<size_t>(thread) % places_.size()]; }
  Waker* WakerOn(int core);

  const cpu_set_t cores_;
  std::vector<std::unique_ptr<Waker>> wakers_;  // The one that was sought last comes last.
  std::array<Fault, 8> faults_;                 // The latest, in a ring.
  size_t fault_count_ = 0;
  std::array<Place, 64> places_;
  std::optional<std::pair<pid_t, pid_t>> to_look_up_;  // A process and its thread.
  Time looked_up_at_;
  Time now_;
  bool spinning_ = false;
};

}  // namespace farheap
