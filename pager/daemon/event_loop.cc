#include "pager/daemon/event_loop.h"

#include <fcntl.h>
#include <sys/random.h>

#include <new>

#include "common/base/check.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/read_file.h"
#include "common/text/text.h"
#include "pager/daemon/limits.h"
#include "pager/host/borrow.h"
#include "pager/linux/process_scan.h"
#include "pager/protocol/launch.h"

namespace farheap {
namespace {

// How long the other descriptors wait while one address space is read directly.
constexpr Duration kPollInterval = std::chrono::microseconds(50);
constexpr Duration kTick = MemoryLimit::kAutoInterval;

Result<JobCredentials> NewCredentials(uint64_t budget_bytes) {
  JobCredentials credentials{};
  if (getrandom(&credentials, sizeof credentials, 0) != sizeof credentials)
    return SystemError("cannot get random bytes");
  credentials.budget_bytes = budget_bytes;
  return credentials;
}

Result<KernelSupport> CheckKernel(const JobSettings& settings, Finder::Command kind) {
  Result<KernelSupport> kernel = ProbeKernelWithHost(settings.host);
  if (kernel && kind != Finder::Command::kPreloaded) {
    const std::string why = settings.preload_only ? "--preload-only forbids that; leave the flag out"
                                                  : kernel->WhyNotWithoutPreload();
    if (!why.empty()) return Error{"cannot page a process that has no preload: " + why, ENOTSUP};
  }
  if (kernel && !kernel->can_move && !settings.assume_no_pinning) {
    return Error{
        "Linux before 6.8 cannot tell when a page is pinned, so direct I/O could be lost; use a newer "
        "kernel, or pass --assume-no-pinning if the program uses no O_DIRECT, AIO, io_uring buffers or RDMA",
        ENOTSUP};
  }
  if (kernel && access("/proc/self/fd", R_OK) != 0) {
    return Error{"cannot watch the job's processes: /proc does not show this PID namespace; mount it",
                 ENOENT};
  }
  return kernel;
}

bool MapsFarMemory(const StoreSettings& store) {
  const auto on_this_host = [](const std::string& url) { return url.starts_with("shm://"); };
  return store.uses_private_server() || std::ranges::any_of(store.servers, on_this_host);
}

// The supervisor prints the reason and stops the job.
void StopJobOnInternalFailure(SupervisorState& state) {
  static SupervisorState* own = &state;
  static const std::string no_memory =
      SystemError("the pager cannot go on, so the job is being stopped", ENOMEM).message;
  constexpr CheckHandler kStop = [](std::string_view reason) {
    own->StopJob(reason);
    _exit(kLostPageStatus);
  };
  SetCheckHandler(kStop);
  std::set_new_handler([] { kStop(no_memory); });
}

// Slabs that are mapped over shm:// are the server's memory, and are left out with the other shared pages.
uint64_t OwnMemory(const AddressSpaces& spaces) {
  const std::string status = ReadTrimmed("/proc/self/status");
  const uint64_t kib =
      NumberAfter(status, "RssAnon:").value_or(0) + NumberAfter(status, "RssFile:").value_or(0);
  uint64_t bytes = kib * kKiB;
  for (const AddressSpace* space : spaces.all())
    bytes += space->agent() != nullptr ? space->agent()->channel_bytes() : 0;
  return bytes;
}

}  // namespace

Result<std::unique_ptr<EventLoop>> EventLoop::Open(JobSettings settings, pid_t command, Finder::Command kind,
                                                   std::optional<JobCredentials>& credentials,
                                                   std::function<bool(Status)> report) {
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  std::unique_ptr<EventLoop> pager(new EventLoop(std::move(settings), command, std::move(*poller)));
  pager->kind_ = kind;
  pager->report_attached_ = std::move(report);
  const Status started = pager->Start(command, credentials);
  if (started) return pager;
  if (pager->listener_.abstract) AgentListener::Unlink(pager->credentials_);
  return started.error();
}

Status EventLoop::Start(pid_t command, std::optional<JobCredentials>& credentials) {
  const Result<KernelSupport> kernel = CheckKernel(settings_, kind_);
  if (!kernel) return kernel.error();
  const Result<std::vector<std::string>> warnings = CheckLimits(MapsFarMemory(settings_.store));
  if (!warnings) return warnings.error();
  kernel_ = *kernel;
  const Result<uint64_t> budget = budget_.Open(poller_, EventSource{EventSource::kHost, 0}.token());
  if (!budget) return budget.error();
  if (!settings_.stats_file.empty()) {
    if (Status writable = CheckStatisticsFile(settings_.stats_file); !writable) return writable;
  }
  const Result<JobCredentials> own = credentials ? *credentials : NewCredentials(budget_.largest_bytes());
  if (!own) return own.error();
  credentials_ = *own;
  Result<AgentListener> listener = AgentListener::Open(credentials_);
  if (!listener) return credentials ? listener.error() : Error{listener.error().message};
  listener_ = std::move(*listener);
  credentials = credentials_;

  Result<Mapping> shared = Mapping::Shared(-1, sizeof(SupervisorState));
  if (!shared) return shared.error();
  shared_ = std::move(*shared);
  supervisor_ = new (shared_.data()) SupervisorState;
  statistics().budget_bytes = *budget;
  statistics().command_pid = command;
  statistics().pager_pid = getpid();
  statistics().started_at = now_ = Clock::now();
  command_ = OpenProcess(command);
  if (!command_) return SystemError("cannot watch the command");
  if (Status kept = StartSupervisor(credentials_, *supervisor_, command_, settings_.stats_file); !kept)
    return kept;
  LogWithoutBlocking();
  if (CpuTimeLimit()) spin_.NeverSpin();
  if (settings_.max_stall > 0) spin_.SpinBriefly();
  // Never destroyed, because that would wait for threads that may be starved.
  static Wakers& wakers = *new Wakers(Wakers::UsableCores());
  wakers_ = &wakers;

  settings_.store.client_name = Format("job {}", command);
  settings_.store.owner_pid = command;
  // Under `farheap run`, the command's process has not executed the program yet.
  const char* program = std::getenv(kProgramVariable);
  settings_.store.owner_program =
      program != nullptr ? program : ReadTrimmed(Format("/proc/{}/comm", command));
  Result<std::unique_ptr<Store>> store = Store::Open(settings_.store);
  if (!store) return Error{store.error().message, EHOSTUNREACH};
  store_ = std::move(*store);
  acceptor_ = std::make_unique<AgentAcceptor>(credentials_, poller_);
  engine_.emplace(*store_, replacement_.emplace(PageCount(*budget / kPageSize)), prefetcher_,
                  static_cast<JobPort&>(*this), statistics(), kernel->can_move);
  processes_.emplace(*kernel, poller_, copy_threads_.emplace(CopyThreads::SizeForThisHost()), *wakers_,
                     *engine_);
  budget_.Start(*engine_, statistics(), now_);
  fork_events_ = std::make_shared<ForkEvents>(settings_.host);
  job_control_.emplace(*engine_, statistics(), memory_limit_, budget_);
  Result<std::shared_ptr<TaskQueue>> tasks = TaskQueue::Create();
  if (!tasks) return tasks.error();
  tasks_ = *tasks;
  if (Status opened = OpenEndpoints(); !opened) return Error{opened.error().message};
  if (Status watching = StartWatch(*kernel); !watching) return Error{watching.error().message};
  for (const std::string& warning : *warnings) Log(warning);
  StopJobOnInternalFailure(*supervisor_);
  // A running process is not stopped for a pager that it has never depended on.
  if (kind_ != Finder::Command::kRunning) supervisor_->ending = SupervisorState::Ending::kUnforeseen;
  if (kind_ == Finder::Command::kRunning && settings_.log_file.empty()) acceptor_->LetGoOfLog();
  return {};
}

Status EventLoop::StartWatch(const KernelSupport& kernel) {
  return job_processes_.emplace(*engine_, statistics(), tasks_)
      .Start(credentials_, kernel,
             {statistics().command_pid, kind_, settings_.preload_only,
              [this](const Result<Duration>& outcome) { OnAttached(outcome); }});
}

void EventLoop::OnAttached(const Result<Duration>& stopped_for) {
  if (stopped_for)
    statistics().attach_stop_ns = static_cast<uint64_t>(std::chrono::nanoseconds(*stopped_for).count());
  const bool heard = report_attached_(stopped_for ? Status() : stopped_for.error());
  // If `farheap attach` was interrupted, the process is left as it was.
  if (!stopped_for || !heard) job_control_->DetachWhenHome();
}

bool EventLoop::GoOnDetaching() {
  if (agents_waiting_ > 0 || fork_events_->ServiceHoldsOne()) return true;
  if (!job_processes_->StopAttaching() || !engine_->AllHome()) return true;
  if (!detached_at_) {
    detached_at_ = now_;
    if (kind_ != Finder::Command::kRunning)
      Fd(open(credentials_.DetachedPath().c_str(), O_CREAT | O_EXCL | O_RDONLY | O_CLOEXEC, 0444));
  }
  if (!processes_->Detach()) return true;
  // Nothing can be lost from here on. An agent that is stopped ends when its process is continued.
  supervisor_->ending = SupervisorState::Ending::kJobOver;
  return (!job_processes_->AttachedPids().empty() || acceptor_->busy()) &&
         now_ - *detached_at_ < std::chrono::seconds(2);
}

void EventLoop::OnFoundMemoryChanged(const AddressSpace& space, bool forked) {
  forked ? job_processes_->Poke() : job_processes_->OnUnmap(space);
}

Status EventLoop::OpenEndpoints() {
  Result<ControlListener> control = ControlListener::Open();
  if (!control) return control.error();
  control_ = std::move(*control);
  if (!settings_.metrics_address.empty()) {
    Result<MetricsEndpoint> metrics = MetricsEndpoint::Open(settings_.metrics_address);
    if (!metrics) return metrics.error();
    metrics_ = std::move(*metrics);
  }
  const std::pair<int, EventSource::Kind> sources[] = {
      {listener_.abstract.get(), EventSource::kListener},
      {listener_.path.get(), EventSource::kListener},
      {command_.get(), EventSource::kCommand},
      {tasks_->fd(), EventSource::kTasks},
      {store_->wake_fd(), EventSource::kStore},
      {control_->fd(), EventSource::kControl},
      {metrics_ ? metrics_->fd() : -1, EventSource::kMetrics}};
  for (const auto& [fd, source] : sources) {
    if (fd < 0) continue;
    if (Status added = poller_.Add(fd, EventSource{source, static_cast<uint32_t>(fd)}.token()); !added)
      return added;
  }
  return {};
}

Status EventLoop::Serve() {
  Status status = Loop();
  if (status) {
    // A late process that finds nobody listening starts a new pager.
    AgentListener::Unlink(credentials_);
    listener_ = {};
    Report(true);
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
    const Result<bool> served = heard ? engine_->Serve(spin_.CpuContended(now_)) : heard;
    if (!served) return served.error();
    if (*served) ReadClock();
    const bool worked = engine_->Maintain() || *heard || *served;
    if (now_ - ticked_at_ >= kTick) Tick();
    if (worked) spin_.NoteWork(now_);
    deadline = worked || spin_.Spin(now_) ? Time() : PrepareToSleep();
    wakers_->Run(now_, deadline == Time() && spin_.Spinning(now_));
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
    case EventSource::kAgent:
      processes_->OnAgentReadable(SpaceId{source.id});
      break;
    case EventSource::kListener:
      return acceptor_->Accept(static_cast<int>(source.id));
    case EventSource::kCaller:
      if (std::optional<PendingAgent> pending = acceptor_->Hear(source.id)) {
        if (pending->pid == statistics().command_pid) command_line_ = CommandLine(pending->pid);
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
    const bool injected = agent.request.injected;
    Status admitted = processes_->Admit(std::move(agent));
    if (injected) job_processes_->OnAgentJoined();
    return admitted;
  };
  if (!pending.userfault || kernel_.has_own_fork_events()) return admit(pending);
  // The service may be stopped, and other processes' faults must not wait for it.
  const auto agent = std::make_shared<PendingAgent>(std::move(pending));
  const Status asked = RunDetached(
      tasks_,
      [this, admit, agent, fork_events = fork_events_, features = kernel_.features]() -> TaskQueue::Task {
        fork_events->Enable(agent->userfault.get(), features);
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
  Report(statistics().command_pid == 1);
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
  if (request != "status") return job_control_->Answer(request);
  job_processes_->Poke();
  Report(false);
  return JobJson(statistics(), Details()).text();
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
    Report(true);
    if (settings_.log_file.empty()) acceptor_->LetGoOfPipe();
    return true;
  }
  return false;
}

void EventLoop::Warn(const std::string& message) { Log(message); }

void EventLoop::Report(bool write_file) {
  engine_->UpdateStatistics();
  if (settings_.store.uses_private_server()) statistics().saved_bytes = 0;
  uint64_t& peak = statistics().pager_peak_rss_bytes;
  peak = std::max(peak, OwnMemory(engine_->spaces()));
  if (!write_file || settings_.stats_file.empty()) return;
  const Status written = WriteStatisticsFile(settings_.stats_file, JobJson(statistics(), Details()));
  if (written) return;
  Log(written.error().message);
  settings_.stats_file.clear();
}

JobDetails EventLoop::Details() {
  if (command_running_) {
    std::vector<std::string> words = CommandLine(statistics().command_pid);
    if (!words.empty()) command_line_ = std::move(words);
  }
  return {command_line_, job_processes_->AttachedPids(), job_processes_->AllPids(), store_->Servers(),
          budget_.history().Points()};
}

}  // namespace farheap
