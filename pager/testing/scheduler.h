#pragma once

#include <ucontext.h>

#include <functional>
#include <list>
#include <memory>
#include <random>
#include <vector>

#include "common/base/clock.h"
#include "pager/testing/situation.h"

namespace farheap::testing {

// Runs simulated threads one at a time, in an order that a seed decides. It is also the clock and the dice.
class Scheduler {
 public:
  explicit Scheduler(uint64_t seed) : random_(seed) {}

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return odds != 0 && Below(odds) == 0; }
  // A number that is not zero, and that no earlier call has given.
  uint64_t Unique() { return ++last_unique_; }
  void Reach(Situation situation) { ++reached_.at(static_cast<size_t>(situation)); }
  const auto& reached() const { return reached_; }
  Time now() const { return now_; }
  void Advance(Duration time) { now_ += time; }

  // `group` names the threads that Kill ends together. A thread keeps nothing on its stack that has to be
  // freed.
  void Spawn(const void* group, std::function<void()> body);
  void Kill(const void* group);
  // Runs one thread until it next yields. False if none is ready.
  bool RunOne();

  // A point at which others may run. Outside a thread, this runs some threads.
  void Preempt();
  template <typename Ready>
  void WaitUntil(const Ready& ready) {
    if (current_ == nullptr) return;
    current_->ready = std::cref(ready);
    Yield();
  }
  void Sleep(Duration time) {
    WaitUntil([this, end = now_ + time] { return now_ >= end; });
  }

 private:
  struct Thread {
    const void* group;
    std::function<void()> body;
    std::function<bool()> ready;
    std::unique_ptr<std::byte[]> stack;
    ucontext_t context;
    bool ended = false;
  };

  static void Enter(Scheduler* self);
  void Yield();

  std::mt19937_64 random_;
  uint64_t last_unique_ = 0;
  std::array<uint64_t, kSituationNames.size()> reached_{};
  Time now_ = Time() + std::chrono::hours(1);
  std::list<Thread> threads_;
  std::vector<Thread*> ready_;
  Thread* current_ = nullptr;
  ucontext_t main_{};
  const void* main_stack_ = nullptr;
  size_t main_stack_bytes_ = 0;
};

}  // namespace farheap::testing
