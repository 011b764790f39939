#pragma once

#include <functional>
#include <map>

#include "pager/core/ports.h"
#include "pager/linux/userfault/woken_callers.h"

namespace farheap {

// Holds the threads of one process by ptrace. A thread is taken only while it waits for its event to be read,
// so it stops at the end of that mapping call. All calls must come from one thread. If the pager dies, the
// kernel lets the threads go.
class CallerTracer final : public CallerPort {
 public:
  // `find_pid` returns zero if the process is unknown, or must not be traced.
  CallerTracer(int userfault, std::function<pid_t()> find_pid)
      : userfault_(userfault), find_pid_(std::move(find_pid)) {}
  CallerTracer(const CallerTracer&) = delete;
  CallerTracer& operator=(const CallerTracer&) = delete;
  ~CallerTracer();

  std::optional<std::vector<HeldCall>> Hold(bool must_find) override;
  std::optional<bool> Worked(pid_t thread) override;
  bool Release() override;
  // To be called just after any read that has returned events.
  void OnEventsRead(size_t count);

 private:
  struct Thread {
    std::optional<uint64_t> new_break;  // brk reports failure by returning another address.
    std::optional<bool> worked;
    int signal = 0;  // That it was about to get when it stopped.
    bool stopped = false;
    bool ended = false;
  };

  // Holds the threads that wait for their events to be read, and returns those that were not held before.
  std::vector<HeldCall> Search(pid_t pid);
  // Has the thread stop at the end of its call. False if it cannot be traced.
  bool Seize(pid_t tid);
  static void Poll(pid_t tid, Thread& thread);

  const int userfault_;
  const std::function<pid_t()> find_pid_;
  std::map<pid_t, Thread> threads_;
  WokenCallers woken_;
  size_t unread_events_ = 0;  // There are at least this many.
  size_t held_events_ = 0;    // This many of the oldest are known to have held callers.
};

}  // namespace farheap
