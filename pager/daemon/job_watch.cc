#include "pager/daemon/job_watch.h"

#include <sys/prctl.h>

#include "pager/linux/process_scan.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kShortestPause = milliseconds(2);
constexpr Duration kPauseWhileBusy = milliseconds(100);
constexpr Duration kPauseWhileIdle = milliseconds(2000);
// The thread earns this share of the time, and may save some up for when the job starts or grows.
constexpr int kShare = 50;
constexpr Duration kMostSaved = milliseconds(200);

uint64_t Activity(const std::vector<ProcessStat>& processes) {
  uint64_t sum = 0;
  for (const ProcessStat& process : processes)
    sum += static_cast<uint64_t>(process.pid) + process.cpu_ticks + process.resident_pages;
  return sum;
}

}  // namespace

Status JobWatch::Start(Observer observer) {
  Result<std::thread> thread =
      StartThread([self = shared_from_this(), observer = std::move(observer)] { self->Run(observer); });
  if (!thread) return thread.error();
  thread->detach();
  return {};
}

void JobWatch::Poke() {
  const std::lock_guard lock(mutex_);
  wanted_ = true;
  poked_.notify_one();
}

std::vector<ProcessStat> JobWatch::processes() const {
  const std::lock_guard lock(mutex_);
  return processes_;
}

std::vector<ProcessStat> JobWatch::Look(bool thorough) {
  const std::lock_guard members_lock(members_mutex_);
  std::vector<ProcessStat> found = members_.Find(thorough);
  const std::lock_guard lock(mutex_);
  return processes_ = std::move(found);
}

void JobWatch::Run(const Observer& observer) {
  prctl(PR_SET_NAME, "farheap-watch");
  Duration pause = kShortestPause;
  Time paid_until;
  for (uint64_t activity = 0;;) {
    {
      std::unique_lock lock(mutex_);
      poked_.wait_for(lock, pause, [&] { return wanted_; });
      if (std::exchange(wanted_, false)) pause = kShortestPause;
    }
    const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
    const std::vector<ProcessStat> processes = Look(false);
    const bool busy = std::exchange(activity, Activity(processes)) != Activity(processes);
    observer();
    pause = std::min(pause * 3 / 2, busy ? kPauseWhileBusy : kPauseWhileIdle);
    paid_until = std::max(paid_until, Clock::now() - kMostSaved * kShare) +
                 (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before) * kShare;
    std::this_thread::sleep_until(paid_until);
  }
}

}  // namespace farheap
