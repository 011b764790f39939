#include "pager/daemon/event_loop.h"

#include <sys/signalfd.h>

#include "common/base/log.h"
#include "common/os/proc_files.h"
#include "common/text/text.h"
#include "pager/daemon/startup/detached_jobs.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/trace/threads.h"

namespace farheap {
namespace {

// How long the other descriptors wait while one address space is read directly.
constexpr Duration kPollInterval = std::chrono::microseconds(50);
constexpr Duration kTick = MemoryLimit::kAutoInterval;

// Slabs that are mapped over shm:// are the server's memory, and are left out with the other shared pages.
uint64_t OwnMemory(const AddressSpaces& spaces) {
  const ProcFields status = ProcDirectory::Self().Status();
  uint64_t bytes = status.Bytes("RssAnon") + status.Bytes("RssFile");
  for (const AddressSpace* space : spaces.all())
    bytes += space->agent() != nullptr ? space->agent()->channel_bytes() : 0;
  return bytes;
}

}  // namespace

void EventLoop::OnAttached(const Result<Finder::Attached>& attached) {
  if (attached)
    statistics().attach_stop_ns =
        static_cast<uint64_t>(std::chrono::nanoseconds(attached->longest_stop).count());
  // The finder has yet to look at the last of them.
  if (scope_.several()) engine_->AwaitProcessesUntil(now_ + std::chrono::milliseconds(300));
  const bool heard = report_attached_(attached);
  // If `farheap attach` was interrupted, the processes are left as they were.
  if (!attached || !heard) job_control_->DetachWhenHome();
}

bool EventLoop::GoOnDetaching() {
  if (agents_waiting_ > 0 || fork_events_->ServiceHoldsOne()) return true;
  if (!job_processes_->StopAttaching() || !engine_->AllHome()) return true;
  if (!detached_at_) {
    detached_at_ = now_;
    if (kind_ != Finder::Command::kRunning) NoteDetachedJob(credentials_, job_began_at_);
    AllowDumpsOfAll();
  }
  for (const pid_t pid : job_processes_->AttachedPids()) ending_agents_.insert(pid);
  if (!processes_->Detach()) return true;
  // Nothing can be lost from here on. An agent that is stopped ends when its process is continued.
  supervisor_->ending = SupervisorState::Ending::kJobOver;
  // An agent's thread outlives its connection for a moment, and a new attach would take it for a job's.
  std::erase_if(ending_agents_, [](pid_t pid) { return !HasAgent(pid); });
  return (!job_processes_->AttachedPids().empty() || !ending_agents_.empty() || acceptor_->busy()) &&
         now_ - *detached_at_ < std::chrono::seconds(2);
}

void EventLoop::OnFoundMemoryChanged(const AddressSpace& space, bool forked) {
  forked ? job_processes_->Poke() : job_processes_->OnUnmap(space);
}

Status EventLoop::Serve() {
  Status status = Loop();
  wakers_->Stop();
  if (status) {
    // A late process that finds nobody listening starts a new pager.
    AgentListener::Unlink(credentials_);
    listener_ = {};
    WriteStatistics();
    supervisor_->ending = SupervisorState::Ending::kJobOver;
  } else {
    supervisor_->StopJob(status.error().message);
    Report(false);
  }
  return status;
}

Status EventLoop::Loop() {
  for (Time deadline; JobLives();) {
    const Result<bool> heard = Listen(deadline);
    if (heard && *heard) spin_.NoteCall(now_);
    const Result<bool> served = heard ? engine_->Serve() : heard;
    if (!served) return served.error();
    if (*served) ReadClock();
    const bool worked = engine_->Maintain(spin_.Spinning(now_)) || *heard || *served;
    if (worked) spin_.NoteWork(Clock::now());
    if (now_ - ticked_at_ >= kTick) Tick();
    deadline = worked || spin_.Spin(now_) ? Time() : PrepareToSleep();
    wakers_->Run(now_, deadline == Time() && spin_.Spinning(now_));
    workers_.SetContended(spin_.CpuContended(now_));
  }
  return {};
}

void EventLoop::ReadClock() { engine_->SetTime(now_ = Clock::now()); }

Result<bool> EventLoop::Listen(Time deadline) {
  bool heard = false;
  if (deadline <= now_ && processes_->busy_polling()) {
    ReadClock();
    Result<bool> read = processes_->BusyPoll();
    if (!read || now_ - polled_at_ < kPollInterval) return read;
    heard = *read;
  } else if (Status watched = processes_->StopBusyPolling(); !watched) {
    return watched.error();
  }
  std::array<epoll_event, 32> buffer;
  const std::span<epoll_event> events =
      poller_.Wait(buffer, deadline == Time::max() ? std::nullopt : std::optional(deadline));
  ReadClock();
  polled_at_ = now_;
  for (const epoll_event& event : events) {
    const EventSource source = EventSource::Of(event.data.u64);
    if (Status handled = Dispatch(source); !handled) return handled.error();
    heard = heard || source.kind == EventSource::kUserfault || source.kind == EventSource::kCaller;
  }
  return heard;
}

Status EventLoop::Dispatch(EventSource source) {
  switch (source.kind) {
    case EventSource::kUserfault:
      return processes_->OnUserfaultReadable(SpaceId{source.id}, spin_.Spinning(now_));
    case EventSource::kGate:
      return processes_->OnGateReadable(static_cast<int>(source.id));
    case EventSource::kAgent:
      NoteCoreLimit(engine_->spaces().Find(SpaceId{source.id}));
      processes_->OnAgentReadable(SpaceId{source.id});
      break;
    case EventSource::kListener:
      return acceptor_->Accept(static_cast<int>(source.id));
    case EventSource::kCaller:
      if (std::optional<PendingAgent> pending = acceptor_->Hear(source.id)) {
        if (pending->pid == statistics().command_pid)
          command_line_ = ProcDirectory::Of(pending->pid).CommandLine();
        return Admit(std::move(*pending));
      }
      break;
    case EventSource::kCommand:
      command_running_ = false;
      poller_.Remove(command_.get());
      break;
    case EventSource::kSurvivor:
      ForgetSurvivor();
      break;
    case EventSource::kTasks:
      tasks_->Deliver();
      return failure_;
    case EventSource::kHost:
      budget_.OnHostReadable(now_);
      break;
    case EventSource::kStore:
      break;
    case EventSource::kControl:
      control_.value().Serve([this](std::string_view request) { return AnswerControl(request); });
      break;
    case EventSource::kSignal:
      OnToldToEnd();
      break;
    case EventSource::kMetrics:
      Report(false);
      metrics_.value().Serve([this](MetricsText& text) { WriteJobMetrics(statistics(), Details(), text); });
      break;
  }
  return {};
}

Status EventLoop::Admit(PendingAgent pending) {
  const auto admit = [this](PendingAgent& agent) {
    supervisor_->ending = SupervisorState::Ending::kUnforeseen;
    ForgetSurvivor();
    statistics_are_final_ = false;
    const bool injected = agent.request.injected;
    Status admitted = processes_->Admit(std::move(agent));
    if (injected) job_processes_->OnAgentJoined();
    if (engine_->AllHome()) AllowDumpsOfAll();
    return admitted;
  };
  if (!pending.userfault || kernel_.has_own_fork_events()) return admit(pending);
  // The service may be stopped, and other processes' faults must not wait for it.
  const auto agent = std::make_shared<PendingAgent>(std::move(pending));
  const Status asked = RunDetached(
      tasks_,
      [this, admit, agent, fork_events = fork_events_, features = kernel_.features]() -> TaskQueue::Task {
        fork_events->Enable(agent->userfault.get(), features);
        if (agent->gate) fork_events->Enable(agent->gate.get(), features);
        return [this, admit, agent] {
          --agents_waiting_;
          if (const Status admitted = admit(*agent); !admitted) failure_ = admitted;
        };
      });
  if (!asked) return admit(*agent);
  ++agents_waiting_;
  return {};
}

Time EventLoop::PrepareToSleep() {
  const Time deadline = engine_->PrepareToSleep();
  if (job_control_->detaching()) return std::min(deadline, now_ + std::chrono::milliseconds(1));
  const bool tick_owed = spin_.worked_at() >= ticked_at_;
  return std::min(deadline,
                  tick_owed ? ticked_at_ + kTick : std::max(budget_.Deadline(), ticked_at_ + kTick));
}

void EventLoop::Tick() {
  // The kernel kills every process of a PID namespace with its first, so there the file cannot wait.
  statistics().command_pid == 1 && stats_file_.replaceable() ? WriteStatistics() : Report(false);
  ticked_at_ = Clock::now();
  supervisor_->cpu_time = CpuTime(CLOCK_PROCESS_CPUTIME_ID);
  for (const AddressSpace* space : engine_->spaces().all()) {
    if (space->agent() != nullptr) space->agent()->Rest(now_ - kTick / 2);
  }
  budget_.Tick(ticked_at_);
}

std::string EventLoop::AnswerControl(std::string_view request) {
  if (request == "detach" && fork_events_->ServiceHoldsOne()) {
    return Json::Object()
        .Set("error",
             "the host service has not answered it yet; continue or restart the service, and try again")
        .text();
  }
  if (request != "status") {
    std::string answer = job_control_->Answer(request, now_);
    if (request == "fetch" && engine_->AllHome()) AllowDumpsOfAll();
    return answer;
  }
  job_processes_->Poke();
  Report(false);
  return JobJson(statistics(), Details()).text();
}

void EventLoop::OnToldToEnd() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) < 0 || job_control_->detaching()) return;
  const Status fetching = job_control_->Fetch();
  if (!fetching)
    return Log(Format("the pager was told to end, but goes on paging job {}: {}", statistics().command_pid,
                      fetching.error().message));
  Log(Format("the pager was told to end, so it brings the pages of job {} home", statistics().command_pid));
  job_control_->DetachWhenHome();
}

// Returns what the space's agent has saved, or kNoDump.
rlim_t EventLoop::NoteCoreLimit(const AddressSpace* space) {
  if (space == nullptr || space->agent() == nullptr) return kNoDump;
  const rlim_t saved = space->agent()->channel().replaced_core_limit;
  if (saved != kNoDump) least_core_limit_ = std::min(least_core_limit_.value_or(saved), saved);
  return saved;
}

void EventLoop::AllowDumpsOfAll() {
  for (const AddressSpace* space : engine_->spaces().all()) NoteCoreLimit(space);
  for (const AddressSpace* space : engine_->spaces().all()) {
    // A child without the preload may have inherited the lowered limit. It gets the lowest one that any
    // process of the job has saved.
    const rlim_t saved = NoteCoreLimit(space);
    const CoreLimit limit{saved != kNoDump ? saved : least_core_limit_.value_or(kNoDump)};
    // The agent may be missing or stopped.
    if (space->pid() != 0) limit.Allow(space->pid());
    if (Agent* agent = space->agent()) {
      agent->channel().replaced_core_limit = limit.known;
      agent->channel().dumps_allowed = true;
      agent->port().Send(AgentMessage::kLook);
    }
  }
}

void EventLoop::ForgetSurvivor() {
  if (survivor_) poller_.Remove(survivor_.get());
  survivor_.Reset(-1);
}

bool EventLoop::HasRoomFor(uint64_t bytes) { return bytes <= memory_limit_.FreeBytes(); }

bool EventLoop::JobLives() {
  if (job_control_->detaching()) return GoOnDetaching();
  if (command_running_ || survivor_ || !engine_->spaces().all().empty() || acceptor_->busy() ||
      agents_waiting_ > 0)
    return true;
  for (std::vector<ProcessStat> left; !(left = job_processes_->FindAll()).empty();) {
    survivor_ = OpenProcess(left[0].pid);
    if (!survivor_ && errno == ESRCH) continue;
    if (!survivor_ || !poller_.Add(survivor_.get(), EventSource{EventSource::kSurvivor, 0}.token()))
      return false;
    // Whoever started the command may now wait for the statistics, or for the end of its output.
    WriteStatistics();
    if (settings_.log_file.empty()) acceptor_->LetGoOfPipe();
    return true;
  }
  return false;
}

void EventLoop::Warn(const std::string& message) { Log(message); }

void EventLoop::Report(bool exiting) {
  statistics().pager_bytes = OwnMemory(engine_->spaces());
  statistics().pager_peak_rss_bytes = std::max(statistics().pager_peak_rss_bytes, statistics().pager_bytes);
  engine_->UpdateStatistics();
  if (settings_.store.uses_private_server()) statistics().saved_bytes = 0;
  const auto outlives_command = [this](const AddressSpace* space) {
    return space->pid() != statistics().command_pid && space->memory().Alive();
  };
  // The command has yet to flush its output, which a stream may share.
  if (!exiting ||
      (statistics().command_pid != 1 &&
       (!stats_file_.replaceable() || std::ranges::any_of(engine_->spaces().all(), outlives_command))))
    return;
  statistics_are_final_ = false;
  WriteStatistics();
  statistics_are_final_ = true;
}

void EventLoop::WriteStatistics() {
  Report(false);
  if (stats_file_ && !statistics_are_final_) stats_file_.Write(JobJson(statistics(), Details()));
}

JobDetails EventLoop::Details() {
  // The job of a cgroup goes by its oldest process.
  const std::optional<ProcessStat> oldest =
      scope_.cgroup && !command_running_ ? scope_.cgroup->OldestProcess() : std::nullopt;
  if (oldest) statistics().command_pid = oldest->pid;
  if (command_running_ || oldest) {
    std::vector<std::string> words = ProcDirectory::Of(statistics().command_pid).CommandLine();
    if (!words.empty()) command_line_ = std::move(words);
  }
  return {command_line_,
          job_processes_->AttachedPids(),
          job_processes_->AllPids(),
          store_->Servers(),
          budget_.history().Points(),
          cgroup_,
          scope_.cgroup ? "cgroup"
          : scope_.tree ? "tree"
                        : "process"};
}

}  // namespace farheap
