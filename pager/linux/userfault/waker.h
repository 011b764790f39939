#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <optional>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "pager/policy/page_key.h"

namespace farheap {

// A thread that wakes faulting threads on their own core. It runs there under SCHED_IDLE, so it gets the core
// while the program waits. The core then does not halt during a fault, and needs no interrupt to go on.
//
// A busy neighbour can starve it at any point, so it holds no lock. The event loop repeats any wake that is
// not confirmed in time. A wake too many is harmless, as the woken thread just faults again.
class Waker {
 public:
  static constexpr Duration kPatience = std::chrono::microseconds(60);

  // At a limit on threads there is none, and the waker is never ready.
  explicit Waker(int core);
  Waker(const Waker&) = delete;
  Waker& operator=(const Waker&) = delete;
  // Waits for the thread, which can take seconds if it is starved.
  ~Waker();

  int core() const { return core_; }
  void MoveTo(int core) { core_ = core; }
  // Whether the thread is running at this moment, and has confirmed its last wake. Only then may it be given
  // another. If the thread has gone to sleep, this wakes it for the faults to come.
  bool Ready(Time now);
  void Wake(int userfault, PageRange pages, Time now);
  // Repeats the last wake if it was asked for before `time` and is not confirmed.
  void Settle(Time time = Time::max());
  // Tells the thread to end, and lets it do so on any of `cores`.
  void Stop(const cpu_set_t& cores);
  // How many wakes the thread has made.
  uint64_t wakes() const { return wakes_; }

 private:
  void Run();
  void Quit();
  void WakeRequested() const;

  std::optional<pthread_t> thread_;
  Time requested_at_ = Time::max();  // Of a wake that is not settled.

  // Written by the event loop.
  alignas(64) std::atomic<uint32_t> requested_ = 0;
  std::atomic<int> userfault_ = -1;
  std::atomic<uint64_t> address_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<int> core_;
  std::atomic<bool> quit_ = false;

  // Written by the thread.
  alignas(64) std::atomic<uint32_t> confirmed_ = 0;
  std::atomic<Time> running_at_;
  std::atomic<bool> asleep_ = false;
  std::atomic<uint64_t> wakes_ = 0;
};

}  // namespace farheap
