#pragma once

#include "pager/core/engine.h"
#include "pager/daemon/observe/observer.h"
#include "pager/daemon/observe/outside_meter.h"
#include "pager/linux/kernel_support.h"
#include "pager/trace/finder.h"

namespace farheap {

// The event loop's end of the observer, which looks at the job's processes in /proc.
class JobProcesses {
 public:
  struct Options {
    pid_t command = 0;
    Finder::Command kind = Finder::Command::kPreloaded;
    bool preload_only = false;
    JobScope scope;
    // Called once for a running command.
    std::function<void(Result<Finder::Attached>)> on_attached;
    std::function<Result<Fd>(pid_t)> listen;  // As in Finder::Callbacks.
  };

  JobProcesses(Engine& engine, Statistics& statistics, std::shared_ptr<TaskQueue> tasks, std::string host)
      : engine_(engine), tasks_(std::move(tasks)), outside_(statistics, tasks_, std::move(host)) {}

  Status Start(const JobCredentials& credentials, const KernelSupport& kernel, const Options& options);
  // Asks for a look soon.
  void Poke() { observer_->Poke(); }
  // These tell the finder at once what it would otherwise learn from the next look.
  void OnAgentJoined() { UpdateTargets(); }
  void OnUnmap(const AddressSpace& space) { observer_->NoteUnmap(space.pid()); }
  // False while a process is being given an agent. None is from then on.
  bool StopAttaching() { return observer_->StopAttaching(); }

  // Looks at once. If this finds none, the job has ended.
  std::vector<ProcessStat> FindAll() { return observer_->FindAll(); }
  std::vector<pid_t> AllPids() const;
  std::vector<pid_t> AttachedPids() const;

 private:
  void OnSeen();
  void UpdateTargets();
  void KillWithPager(uint64_t token, pid_t pid);
  Finder::Callbacks FinderCallbacks(const Options& options);
  AddressSpace* FindSpace(uint64_t token) const;

  Engine& engine_;
  std::shared_ptr<TaskQueue> tasks_;
  OutsideMeter outside_;
  std::shared_ptr<Observer> observer_;
};

}  // namespace farheap
