#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

namespace farheap {

// Signals the thread that made it each time that another process has used a few milliseconds of processor
// time. A process cannot grow without doing so, and one that sleeps costs nothing. The signal's value is the
// pid.
class GrowthAlarm {
 public:
  static int Signal() { return SIGRTMIN + 1; }

  explicit GrowthAlarm(pid_t pid) {
    clockid_t clock = 0;
    sigevent event{
        .sigev_value = {.sival_int = pid}, .sigev_signo = Signal(), .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    const itimerspec period{{0, 3'000'000}, {0, 3'000'000}};
    made_ = clock_getcpuclockid(pid, &clock) == 0 && timer_create(clock, &event, &timer_) == 0;
    if (made_) timer_settime(timer_, 0, &period, nullptr);
  }
  GrowthAlarm(const GrowthAlarm&) = delete;
  GrowthAlarm& operator=(const GrowthAlarm&) = delete;
  ~GrowthAlarm() {
    if (made_) timer_delete(timer_);
  }

 private:
  timer_t timer_{};
  bool made_ = false;
};

}  // namespace farheap
