#pragma once

#include <atomic>
#include <thread>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "pager/policy/page_key.h"

namespace farheap {

// A thread that wakes faulting threads on their own core. It runs there under SCHED_IDLE, so only while the
// core has nothing else to do. The core then does not halt during a fault, and needs no interrupt to go on.
//
// A busy neighbour can starve it at any point, so it holds no lock and nothing depends on it. The event loop
// repeats any wake that is not confirmed in time. A wake too many is harmless, as the thread faults again.
class Waker {
 public:
  static constexpr Duration kPatience = std::chrono::microseconds(60);

  // Throws std::system_error at a limit on threads.
  explicit Waker(int core) : core_(core), thread_([this] { Run(); }) {}
  Waker(const Waker&) = delete;
  Waker& operator=(const Waker&) = delete;
  ~Waker();

  int core() const { return core_; }
  // Whether it has the core at this moment. If it has gone to sleep, it starts to wait for the core again.
  bool Ready(Time now);
  void Wake(int userfault, PageRange pages, Time now);
  // Repeats the last wake if it was asked for before `time` and is not confirmed.
  void Settle(Time time = Time::max());
  // How many wakes the thread has made.
  uint64_t wakes() const { return wakes_; }

 private:
  void Run();
  void WakeRequested() const;

  const int core_;
  Time requested_at_ = Time::max();  // Of a wake that is not settled.

  // Written by the event loop.
  alignas(64) std::atomic<uint32_t> requested_ = 0;
  std::atomic<int> userfault_ = -1;
  std::atomic<uint64_t> address_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> quit_ = false;

  // Written by the thread.
  alignas(64) std::atomic<uint32_t> confirmed_ = 0;
  std::atomic<Time> running_at_;
  std::atomic<bool> asleep_ = false;
  std::atomic<uint64_t> wakes_ = 0;

  std::thread thread_;
};

}  // namespace farheap
