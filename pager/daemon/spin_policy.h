#pragma once

#include "common/base/clock.h"

namespace farheap {

// Decides whether the pager's loop spins or sleeps when it has nothing to do. Waking a sleeping core costs
// as much as a fault, so on a core of its own the loop spins for a while after each piece of work. On a
// core that others want it sleeps at once: a sleeper is let in ahead of them, and a spinner is not.
class SpinPolicy {
 public:
  void NoteWork(Time now) { worked_at_ = now; }
  // For a process whose processor time is limited.
  void NeverSpin() { contended_until_ = Time::max(); }
  // For a job whose faults are mostly far apart, where a long spin only takes a core from the program.
  void SpinBriefly() { spin_ = std::chrono::microseconds(50); }
  Time worked_at() const { return worked_at_; }
  bool CpuContended(Time now) const { return now < contended_until_; }
  bool Spinning(Time now) const;
  // Lets others have the core. False if the loop should sleep instead of going round again.
  bool Spin(Time now);

 private:
  Duration spin_ = std::chrono::microseconds(500);
  Time worked_at_;
  Time yielded_at_;
  Time contended_until_;
  Duration contended_for_{};
};

}  // namespace farheap
