#include "pager/daemon/observe/job_processes.h"

namespace farheap {

Status JobProcesses::Start(const JobCredentials& credentials, const KernelSupport& kernel,
                           const Options& options) {
  observer_ = std::make_shared<Observer>(credentials, options.command, options.kind, options.scope, tasks_);
  if (!options.preload_only) observer_->AddFinder(kernel.WhyNotWithoutPreload(), FinderCallbacks(options));
  if (options.kind == Finder::Command::kStatic) UpdateTargets();
  return observer_->Start([this] { OnSeen(); });
}

Finder::Callbacks JobProcesses::FinderCallbacks(const Options& options) {
  const auto found = [this, tasks = tasks_](uint64_t token, std::vector<FoundArea> areas,
                                            std::vector<PageRange> blocks) {
    tasks->Post([this, token, areas = std::move(areas), blocks = std::move(blocks)] {
      if (AddressSpace* space = FindSpace(token)) engine_.OnFound(*space, areas, blocks);
    });
  };
  const auto removals_over = [this, tasks = tasks_](uint64_t token, uint64_t removals) {
    tasks->Post([this, token, removals] {
      if (AddressSpace* space = FindSpace(token)) engine_.OnRemovalsOver(*space, removals);
    });
  };
  const auto attached = [tasks = tasks_,
                         on_attached = options.on_attached](const Result<Finder::Attached>& outcome) {
    tasks->Post([on_attached, outcome] { on_attached(outcome); });
  };
  const auto identified = [this, tasks = tasks_](uint64_t token, pid_t pid) {
    tasks->Post([this, token, pid] { KillWithPager(token, pid); });
  };
  return {found, removals_over, attached, identified, options.listen};
}

AddressSpace* JobProcesses::FindSpace(uint64_t token) const {
  const std::vector<AddressSpace*>& spaces = engine_.spaces().all();
  const auto found =
      std::ranges::find(spaces, token, [](const AddressSpace* space) { return space->memory().token(); });
  return found != spaces.end() && (*found)->agent() != nullptr ? *found : nullptr;
}

// The child may never get an agent, which would end it if the pager and the supervisor died.
void JobProcesses::KillWithPager(uint64_t token, pid_t pid) {
  for (const AddressSpace* space : engine_.spaces().all()) {
    if (space->memory().token() == token && space->agent() == nullptr) space->memory().KillWithPager(pid);
  }
}

void JobProcesses::OnSeen() {
  const std::vector<ProcessStat> processes = observer_->processes();
  engine_.UpdateStatistics();
  if (observer_->has_warned()) outside_.NoteUnpagedWarning();
  outside_.Update(
      processes,
      [this] {
        const std::vector<pid_t> pids = AttachedPids();
        return std::set(pids.begin(), pids.end());
      },
      Clock::now());
  UpdateTargets();
  // No preload says when a process's last thread ends, and its agent must not keep it alive.
  for (const ProcessStat& process : processes) {
    if (process.state != 'Z') continue;
    for (const AddressSpace* space : engine_.spaces().all()) {
      if (!space->habits().injected || space->agent() == nullptr || space->pid() != process.pid ||
          !space->agent()->port().Alone())
        continue;
      space->agent()->channel().thread_exit_status = process.exit_status;
      space->agent()->port().Send(AgentMessage::kAlone);
    }
  }
}

void JobProcesses::UpdateTargets() {
  if (!observer_->has_finder()) return;
  std::map<pid_t, Finder::Target> by_pid;
  for (const ProcessStat& process : observer_->processes()) by_pid[process.pid].process = process;
  for (const AddressSpace* space : engine_.spaces().all()) {
    if (space->agent() == nullptr) continue;
    Finder::Target& target = by_pid[space->pid()];
    target.process.pid = space->pid();
    target.token = space->memory().token();
    target.injected = space->habits().injected;
    target.has_found = space->habits().has_found;
    target.removals = space->scans().removals;
    if (!space->habits().may_find) by_pid.erase(space->pid());
  }
  std::vector<Finder::Target> targets;
  for (const auto& [pid, target] : by_pid) targets.push_back(target);
  observer_->SetTargets(std::move(targets));
}

std::vector<pid_t> JobProcesses::AllPids() const {
  std::vector<pid_t> pids;
  for (const ProcessStat& process : observer_->processes()) pids.push_back(process.pid);
  return pids;
}

std::vector<pid_t> JobProcesses::AttachedPids() const {
  std::vector<pid_t> pids;
  for (const AddressSpace* space : engine_.spaces().all()) {
    if (space->agent() != nullptr) pids.push_back(space->pid());
  }
  return pids;
}

}  // namespace farheap
