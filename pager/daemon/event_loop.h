#pragma once

#include <memory>
#include <optional>
#include <set>

#include "common/net/control.h"
#include "common/os/spin_policy.h"
#include "common/os/worker_threads.h"
#include "host/client/fork_events.h"
#include "pager/daemon/job_control.h"
#include "pager/daemon/observe/hit_watcher.h"
#include "pager/daemon/observe/job_processes.h"
#include "pager/daemon/report/report.h"
#include "pager/daemon/settings.h"
#include "pager/daemon/startup/agent_listener.h"
#include "pager/daemon/startup/supervisor.h"
#include "pager/linux/event_source.h"
#include "pager/linux/hazards/page_merging.h"
#include "pager/linux/processes.h"
#include "pager/policy/heat_policy.h"
#include "pager/policy/prefetcher.h"

namespace farheap {

// The event loop of one job's pager process.
class EventLoop final : private JobPort {
 public:
  using AttachReport = std::function<bool(const Result<Finder::Attached>&)>;

  // Checks the kernel, starts the supervisor and reaches the servers. Picks new credentials if given none.
  // Fails with EADDRINUSE, and `credentials` set, if the job has a pager already. For a running command,
  // `report` is called from Serve with the outcome of attaching. It returns false if nobody waits for that
  // any more.
  static Result<std::unique_ptr<EventLoop>> Open(JobSettings settings, StatisticsFile stats_file,
                                                 JobFacts facts, pid_t command, Finder::Command kind,
                                                 JobScope scope, std::optional<JobCredentials>& credentials,
                                                 AttachReport report);
  // Returns when the job has ended. After a failure the process must end without destroying this
  // object, and the supervisor then stops the job.
  Status Serve();

 private:
  EventLoop(JobSettings settings, pid_t command, JobScope scope, Poller poller)
      : settings_(std::move(settings)),
        scope_(std::move(scope)),
        poller_(std::move(poller)),
        memory_limit_(scope_.cgroup ? MemoryLimit(MemoryCgroup::At(scope_.cgroup->directory))
                                    : MemoryLimit("", command)) {}

  Status Start(pid_t command, std::optional<JobCredentials>& credentials);
  Status StartWatch();
  void WatchHits();
  void OnAttached(const Result<Finder::Attached>& attached);
  Result<Fd> ListenBeside(pid_t pid);
  // False once the job has been detached.
  bool GoOnDetaching();
  Status OpenEndpoints();
  bool JobLives();
  void ForgetSurvivor();
  bool HasRoomFor(uint64_t bytes) override;
  bool MayLoseWriteProtection() override {
    return !settings_.assume_no_refused_facilities && merging_.MayHaveRun();
  }
  Status Loop();
  void ReadClock();
  // True if a process had something to say. A deadline of Time() means no waiting.
  Result<bool> Listen(Time deadline);
  Status Dispatch(EventSource source);
  Time PrepareToSleep();
  Status Admit(PendingAgent pending);
  void Tick();
  std::string AnswerControl(std::string_view request);
  // With `exiting`, the command waits for the statistics to be written before it exits.
  void Report(bool exiting) override;
  void WriteStatistics();
  void OnToldToEnd();
  rlim_t NoteCoreLimit(const AddressSpace* space);
  void AllowDumpsOfAll();
  void Warn(const std::string& message) override;
  void OnFoundMemoryChanged(const AddressSpace& space, bool forked) override;
  JobDetails Details();
  Statistics& statistics() const { return supervisor_->statistics; }

  JobSettings settings_;
  const JobScope scope_;
  StatisticsFile stats_file_;
  // They were written as the command exited, and no process has joined since. Their reader may have removed
  // them.
  bool statistics_are_final_ = false;
  std::optional<rlim_t> least_core_limit_;  // Of all that the agents have saved.
  JobFacts facts_;
  Poller poller_;
  MemoryLimit memory_limit_;
  BudgetSource budget_{settings_, memory_limit_};
  KernelSupport kernel_;
  Status failure_;             // Of a task.
  size_t agents_waiting_ = 0;  // For the host service.
  JobCredentials credentials_{};
  Mapping shared_;
  SupervisorState* supervisor_ = nullptr;
  Fd command_;
  Fd signals_;  // Only the pager of a process that was attached heeds them.
  bool command_running_ = true;
  Fd survivor_;  // One of the job's processes, while the command has ended and none is attached.
  std::vector<std::string> command_line_;
  std::string cgroup_;
  AgentListener listener_;
  std::optional<ControlListener> control_;
  std::optional<MetricsEndpoint> metrics_;
  WorkerThreads workers_{WorkerThreads::CountForThisHost()};
  // Never destroyed, because that would wait for threads that may be starved.
  Wakers* wakers_ = nullptr;
  std::unique_ptr<Store> store_;
  std::unique_ptr<AgentAcceptor> acceptor_;
  std::optional<HeatPolicy> replacement_;
  Prefetcher prefetcher_;
  std::optional<Engine> engine_;
  std::optional<Processes> processes_;
  PageMerging merging_;
  std::optional<JobControl> job_control_;
  std::shared_ptr<TaskQueue> tasks_;
  std::shared_ptr<ForkEvents> fork_events_;
  std::optional<JobProcesses> job_processes_;
  std::optional<HitWatcher> hits_;
  Finder::Command kind_ = Finder::Command::kPreloaded;
  AttachReport report_attached_;
  uint64_t job_began_at_ = 0;  // As ProcessStat counts it.
  std::optional<Time> detached_at_;
  std::set<pid_t> ending_agents_;  // By process.
  Time now_;
  Time polled_at_;
  Time ticked_at_;
  SpinPolicy spin_{std::chrono::microseconds(500)};
};

}  // namespace farheap
