#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "pager/core/state/address_space.h"
#include "pager/linux/proc_files.h"
#include "pager/protocol/credentials.h"
#include "pager/trace/growth_alarm.h"
#include "pager/trace/threads.h"

namespace farheap {

// A thread that finds the memory which no preload reports. It puts an agent into each large process of the
// job that has none, and looks for large mappings in those that have one.
class Finder : public std::enable_shared_from_this<Finder> {
 public:
  // A process of the job, as the event loop knows it.
  struct Target {
    ProcessStat process;
    uint64_t token = 0;  // Of its address space, if it has an agent.
    bool has_found = false;
    uint64_t removals = 0;
  };
  // They are called on the finder's thread. A token names an address space.
  struct Callbacks {
    std::function<void(uint64_t token, std::vector<FoundMapping>, std::vector<PageRange> thread_blocks)>
        found;
    std::function<void(uint64_t token, uint64_t removals)> removals_over;
    // Only for the command.
    std::function<void(Result<Duration> stopped_for)> attached;
  };
  enum class Command : uint8_t {
    kPreloaded,
    kStatic,   // It gets its agent as soon as it has executed its program.
    kRunning,  // It gets its agent at once.
  };

  // With `why_not`, it only warns of large processes that have no preload.
  Finder(const JobCredentials& job, pid_t command, Command kind, std::string why_not, Callbacks callbacks)
      : job_(job),
        command_(command),
        kind_(kind),
        why_not_(std::move(why_not)),
        callbacks_(std::move(callbacks)) {}

  // The thread keeps this object alive until the process ends.
  Status Start();
  // Replaces the targets, and has the thread look at them.
  void SetTargets(std::vector<Target> targets);
  // Has the thread look at this process's mappings soon.
  void NoteUnmap(pid_t pid);
  // No process is traced from now on. False while one still is, and the event loop then has to go on.
  bool Stop();

 private:
  // From /proc/PID/statm, in pages.
  struct Size {
    uint64_t mapped = 0;
    uint64_t anonymous = 0;
    uint64_t writable = 0;
    bool operator==(const Size&) const = default;
  };
  struct Watched {
    Target target;
    std::string program;  // Changes with each exec.
    Size size;            // At the last look at its mappings.
    Time looked_at;
    Time next_look_at;
    Time next_advice_at;
    Duration retry_after = std::chrono::microseconds(200);
    bool due = true;
    bool warned = false;
    bool unmapped = false;
    bool tried = false;
    bool has_preload = false;
    bool has_marker = false;
    std::optional<GrowthAlarm> alarm;
    std::optional<AdviceWatch> advice;
    uint64_t watched_removals = 0;
  };

  [[noreturn]] void Run();
  void TakeTargets();
  // These return when they have to be called again at the latest.
  Time LookForMappings(Watched& watched, Size size, Time now);
  Time WatchRemovals(Watched& watched, Size size, Time now);
  Time ConsiderInjecting(Watched& watched, Size size, Time now);
  Result<Duration> Inject(pid_t pid);
  static Size SizeOf(pid_t pid);

  const JobCredentials job_;
  const pid_t command_;
  const Command kind_;
  const std::string why_not_;
  const Callbacks callbacks_;
  pthread_t thread_{};
  std::map<pid_t, Watched> watched_;
  std::mutex mutex_;
  std::optional<std::vector<Target>> targets_;  // Guarded by mutex_.
  std::vector<pid_t> unmapped_;                 // Guarded by mutex_.
  std::mutex tracing_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace farheap
