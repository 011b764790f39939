#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "common/base/clock.h"
#include "common/os/worker.h"
#include "pager/linux/proc/job_members.h"
#include "pager/trace/finder.h"

namespace farheap {

// The thread that looks at the job's processes in /proc, since the kernel announces neither their birth nor
// their growth. It scans for processes often while they change and seldom while they sleep, with a fiftieth
// of a core at most. The finder runs on it too, and goes first even in the middle of a scan.
class Observer : public std::enable_shared_from_this<Observer> {
 public:
  // `loop` is the event loop's queue.
  Observer(const JobCredentials& job, pid_t command, Finder::Command kind, const JobScope& scope,
           std::shared_ptr<TaskQueue> loop);

  // Before Start. The observer supplies the callback `offload`.
  void AddFinder(std::string why_not, Finder::Callbacks callbacks);
  bool has_warned() const { return finder_ && finder_->has_warned(); }
  bool has_finder() const { return finder_.has_value(); }
  // `on_scanned` runs on the event loop after each scan. The thread keeps this object alive until the process
  // ends.
  Status Start(TaskQueue::Task on_scanned);

  // Asks for a scan soon.
  void Poke();
  // As the last scan found them.
  std::vector<ProcessStat> processes() const;
  // Scans at once, on the caller's thread. If this finds none, the job has ended.
  std::vector<ProcessStat> FindAll() {
    return Scan(true, [] {});
  }

  // These are passed on to the finder.
  void SetTargets(std::vector<Finder::Target> targets);
  void NoteUnmap(pid_t pid);
  bool StopAttaching() { return !finder_ || finder_->Stop(); }

 private:
  // What other threads have left for this one.
  struct Inbox {
    bool unread = false;
    std::optional<std::vector<Finder::Target>> targets;
    std::set<pid_t> unmapped;
    std::vector<TaskQueue::Task> tasks;
  };

  [[noreturn]] void Run(const TaskQueue::Task& on_scanned);
  // Waits until `deadline` at most for the finder to have work, and has it done.
  void ServeFinder(Time deadline);
  std::vector<ProcessStat> Scan(bool thorough, const std::function<void()>& between);
  // The caller holds mutex_.
  void Wake();

  const JobCredentials job_;
  const pid_t command_;
  const Finder::Command kind_;
  const JobScope scope_;
  const std::shared_ptr<TaskQueue> loop_;
  std::optional<Finder> finder_;
  Time finder_due_at_ = Time::max();
  Duration finder_cpu_time_{};
  // Injecting waits for the process, which may take any time.
  std::unique_ptr<BackgroundThread> injector_;
  std::atomic<bool> poked_ = false;

  std::mutex members_mutex_;
  JobMembers members_;  // Guarded by members_mutex_.
  mutable std::mutex mutex_;
  std::optional<pthread_t> thread_;     // Guarded by mutex_.
  Inbox inbox_;                         // Guarded by mutex_.
  std::vector<ProcessStat> processes_;  // Guarded by mutex_.
};

}  // namespace farheap
