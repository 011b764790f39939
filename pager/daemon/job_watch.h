#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "common/base/clock.h"
#include "common/os/worker.h"
#include "pager/linux/job_members.h"

namespace farheap {

// A thread that looks at the job's processes in /proc, since the kernel announces neither their birth nor
// their growth. It looks often while they change, seldom while they sleep, and takes a fiftieth of a core at
// most.
class JobWatch : public std::enable_shared_from_this<JobWatch> {
 public:
  // Runs on that thread after each look.
  using Observer = std::function<void()>;

  JobWatch(const JobCredentials& credentials, pid_t command, bool running)
      : members_(credentials, command, running) {
    if (const std::optional<ProcessStat> process = ProcessStat::Read(command)) processes_ = {*process};
  }

  // The thread keeps this object alive until the process ends.
  Status Start(Observer observer);
  // Asks for a look soon.
  void Poke();
  // As the last look found them.
  std::vector<ProcessStat> processes() const;
  // Looks at once, on the caller's thread. If this finds none, the job has ended.
  std::vector<ProcessStat> FindAll() { return Look(true); }

 private:
  [[noreturn]] void Run(const Observer& observer);
  std::vector<ProcessStat> Look(bool thorough);

  std::mutex members_mutex_;
  JobMembers members_;  // Guarded by members_mutex_.
  mutable std::mutex mutex_;
  std::condition_variable poked_;
  bool wanted_ = false;                 // Guarded by mutex_.
  std::vector<ProcessStat> processes_;  // Guarded by mutex_.
};

}  // namespace farheap
