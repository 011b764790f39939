#pragma once

#include "common/base/clock.h"

namespace farheap {

// Decides whether an event loop spins or sleeps when it has nothing to do. Waking a sleeping core costs
// as much as a fault, so the loop spins for a while after each piece of work, but only while calls come
// closely enough to pay for that. On a core that others want it sleeps at once: a sleeper is let in ahead of
// them, and a spinner is not.
class SpinPolicy {
 public:
  explicit SpinPolicy(Duration spin) : spin_(spin) {}

  // Somebody has called. The time since the last work was spent waiting for that.
  void NoteCall(Time now);
  // Call at the end of each turn that has done something.
  void NoteWork(Time now) { worked_at_ = now; }
  // For a process whose processor time is limited.
  void NeverSpin() { contended_until_ = Time::max(); }
  Time worked_at() const { return worked_at_; }
  bool CpuContended(Time now) const { return now < contended_until_; }
  bool Spinning(Time now) const;
  // Lets others have the core. False if the loop should sleep instead of going round again.
  bool Spin(Time now);

 private:
  const Duration spin_;
  Duration usual_wait_{};  // For the next call, when there was nothing else to do.
  Time worked_at_;
  Time yielded_at_;
  Time contended_until_;
  Duration contended_for_{};
};

}  // namespace farheap
