#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "common/os/proc_files.h"
#include "common/os/worker.h"
#include "pager/core/mapping/found_memory.h"
#include "pager/linux/proc/job_members.h"
#include "pager/protocol/credentials.h"
#include "pager/trace/growth_alarm.h"
#include "pager/trace/threads.h"

namespace farheap {

// Finds the memory which no preload reports. It puts an agent into each large process of the job that has
// none, and looks for large mappings in those that have one. One thread uses it, and calls Look again when
// that gets a GrowthAlarm's signal.
class Finder {
 public:
  // A process of the job, as the event loop knows it.
  struct Target {
    ProcessStat process;
    uint64_t token = 0;  // Of its address space, if it has an agent.
    bool injected = false;
    bool has_found = false;
    uint64_t removals = 0;
  };
  // What became of the processes that were running before the job.
  struct Attached {
    Duration longest_stop{};
    std::vector<std::string> refusals;
  };

  // A token names an address space.
  struct Callbacks {
    std::function<void(uint64_t token, std::vector<FoundArea>, std::vector<PageRange> thread_blocks)> found;
    std::function<void(uint64_t token, uint64_t removals)> removals_over;
    std::function<void(Result<Attached>)> attached;
    // A fork event carries no pid, so this says which process has the address space.
    std::function<void(uint64_t token, pid_t pid)> identified;
    // Lets agents call from the network namespace of this process, for as long as the socket is open. It is
    // empty if the namespace is the pager's. Any thread may call it.
    std::function<Result<Fd>(pid_t)> listen;
    // Has another thread do the work, which may block. The finder's thread then runs the task that it
    // returns.
    std::function<void(BackgroundThread::Work)> offload;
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

  // Whether a process is large enough to get an agent without being named.
  static bool IsLarge(pid_t pid);

  // Gives agents to a running command, and to the large ones among the job's other processes. Blocks.
  void AttachRunning(std::span<const ProcessStat> processes, const JobScope& scope);
  void SetTargets(const std::vector<Target>& targets);
  // Makes a look at this process's mappings due.
  void NoteUnmap(pid_t pid);
  // The process's GrowthAlarm has rung.
  void NoteActivity(pid_t pid);
  // Does what is due, and returns when it has to be called again at the latest.
  Time Look();
  // No process is traced from now on. False while one still is, and the event loop then has to go on. Any
  // thread may call this.
  bool Stop();
  // Whether it has warned that a process is not paged. Any thread may call this.
  bool has_warned() const { return has_warned_; }

 private:
  struct Watched {
    Target target;
    std::string program;  // Changes with each exec.
    ProcessSize size;     // At the last look at its mappings.
    uint64_t copied_pages = 0;
    Time due_at;
    Time looked_at;
    Time next_look_at;
    Time next_advice_at;
    Time next_descriptors_at;
    Time retry_at;
    Duration retry_after = std::chrono::microseconds(200);
    bool warned = false;
    bool unmapped = false;
    bool tried = false;
    bool injecting = false;
    bool has_preload = false;
    bool has_marker = false;
    bool identified = false;
    bool has_memory_file = false;
    std::optional<GrowthAlarm> alarm;
    std::optional<AdviceWatch> advice;
    uint64_t watched_removals = 0;
  };

  // These return when they have to be called again at the latest.
  Time LookForMappings(Watched& watched, ProcessSize size, Time now);
  Time WatchRemovals(Watched& watched, ProcessSize size, Time now);
  Time ConsiderInjecting(Watched& watched, ProcessSize size, Time now);
  // Notices that a process without the preload has opened its own /proc/PID/mem.
  static void CheckForMemoryFile(Watched& watched, Time now);
  Result<Duration> Inject(pid_t pid);
  void OnInjected(pid_t pid, const Result<Duration>& injected);

  const JobCredentials job_;
  const pid_t command_;
  const Command kind_;
  const std::string why_not_;
  const Callbacks callbacks_;
  std::map<pid_t, Watched> watched_;
  std::mutex tracing_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace farheap
