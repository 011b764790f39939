// The part of EventLoop that starts a pager.

#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>

#include <csignal>
#include <new>

#include "client/open_store.h"
#include "common/base/check.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/proc_files.h"
#include "common/os/short_slices.h"
#include "host/client/borrow.h"
#include "pager/daemon/event_loop.h"
#include "pager/daemon/startup/detached_jobs.h"
#include "pager/daemon/startup/limits.h"
#include "pager/linux/filter_probe.h"
#include "pager/linux/hazards/swap.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/launch.h"

namespace farheap {
namespace {

Result<JobCredentials> NewCredentials(uint64_t budget_bytes) {
  JobCredentials credentials{};
  if (getrandom(&credentials, sizeof credentials, 0) != sizeof credentials)
    return SystemError("cannot get random bytes");
  credentials.budget_bytes = budget_bytes;
  return credentials;
}

Result<KernelSupport> CheckKernel(const JobSettings& settings, pid_t command, Finder::Command kind) {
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
  if (kernel && kernel->can_move && RunningKernelMovesSwappedPagesWrongly() &&
      MayHaveSwappedPages("", std::to_string(command)))
    return Error{Format("cannot page: {}", kSwapDanger), ENOTSUP};
  if (kernel && kind == Finder::Command::kStatic && kernel->tracing == KernelSupport::Tracing::kNone) {
    return Error{
        "cannot page a process that has no preload: Yama forbids tracing it; set "
        "kernel.yama.ptrace_scope to 0 or 1, or use sudo",
        ENOTSUP};
  }
  if (kernel && access(ProcDirectory::Self().Path("fd").c_str(), R_OK) != 0) {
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

}  // namespace

Result<std::unique_ptr<EventLoop>> EventLoop::Open(JobSettings settings, StatisticsFile stats_file,
                                                   JobFacts facts, pid_t command, Finder::Command kind,
                                                   JobScope scope, std::optional<JobCredentials>& credentials,
                                                   AttachReport report) {
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  std::unique_ptr<EventLoop> pager(
      new EventLoop(std::move(settings), command, std::move(scope), std::move(*poller)));
  pager->stats_file_ = std::move(stats_file);
  pager->facts_ = facts;
  pager->kind_ = kind;
  pager->report_attached_ = std::move(report);
  const Status started = pager->Start(command, credentials);
  if (started) return pager;
  if (pager->listener_.abstract) AgentListener::Unlink(pager->credentials_);
  return started.error();
}

Status EventLoop::Start(pid_t command, std::optional<JobCredentials>& credentials) {
  const Result<KernelSupport> kernel = CheckKernel(settings_, command, kind_);
  if (!kernel) return kernel.error();
  const Result<std::vector<std::string>> warnings = CheckLimits(MapsFarMemory(settings_.store));
  if (!warnings) return warnings.error();
  kernel_ = *kernel;
  kernel_.dumps_are_piped = facts_.core_limit.piped;
  const Result<uint64_t> budget = budget_.Open(poller_, EventSource{EventSource::kHost, 0}.token());
  if (!budget) return budget.error();
  const bool new_job = !credentials;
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
  supervisor_->stops_command = !scope_.several();
  cgroup_ = scope_.cgroup ? scope_.cgroup->name : CgroupNameOf(command);
  statistics().budget_bytes = *budget;
  statistics().command_pid = command;
  statistics().pager_pid = getpid();
  statistics().started_at = now_ = Clock::now();
  command_ = OpenProcess(command);
  if (!command_) return SystemError("cannot watch the process");
  if (new_job) job_began_at_ = ProcessStat::Read(command).value_or(ProcessStat()).started_at;
  ForgetEndedDetachedJobs();
  if (Status kept = StartSupervisor(credentials_, *supervisor_, command_, stats_file_); !kept) return kept;
  LogWithoutBlocking();
  if (CpuTimeLimit()) spin_.NeverSpin();
  if (!FindDeadlyCall({kSliceCalls})) AskForShortSlices();

  settings_.store.client_name = Format("job {}", command);
  settings_.store.owner_pid = command;
  settings_.store.workers = &workers_;
  settings_.store.buffer_bytes = BufferBytesFor(*budget);
  // Under `farheap run`, the command's process has not executed the program yet.
  const char* program = std::getenv(kProgramVariable);
  settings_.store.owner_program = program != nullptr ? program : ProcDirectory::Of(command).Name();
  Result<std::unique_ptr<Store>> store = OpenStore(settings_.store);
  if (!store) return Error{store.error().message, EHOSTUNREACH};
  store_ = std::move(*store);
  acceptor_ = std::make_unique<AgentAcceptor>(credentials_, poller_, [this] { Report(true); });
  engine_.emplace(*store_, replacement_.emplace(PageCount(*budget / kPageSize)), prefetcher_,
                  static_cast<JobPort&>(*this), workers_, statistics(), kernel_.traits());
  kernel_.may_trace = !settings_.preload_only && kernel_.WhyNotWithoutPreload().empty();
  static Wakers& wakers = *new Wakers(Wakers::UsableCores());
  wakers_ = &wakers;
  processes_.emplace(kernel_, poller_, wakers, *engine_);
  // Before Linux 6.8, --assume-no-pinning makes the same promise.
  if (kernel->can_move && !settings_.assume_no_refused_facilities) processes_->LookForHazards();
  // Pages pass through this process, and they may be those of a program that its own user cannot read. This
  // comes late, because it also closes some of /proc/self to an ordinary user's pager.
  prctl(PR_SET_DUMPABLE, 0);
  budget_.Start(*engine_, statistics(), now_);
  fork_events_ = std::make_shared<ForkEvents>(settings_.host);
  job_control_.emplace(*engine_, statistics(), memory_limit_, budget_);
  Result<std::shared_ptr<TaskQueue>> tasks = TaskQueue::Create();
  if (!tasks) return tasks.error();
  tasks_ = *tasks;
  if (scope_.several()) engine_->AwaitProcessesUntil(Time::max());
  if (!settings_.misses_only) WatchHits();
  if (Status opened = OpenEndpoints(); !opened) return Error{opened.error().message};
  if (Status watching = StartWatch(); !watching) return Error{watching.error().message};
  if (Status removed = new_job ? stats_file_.RemoveEarlier() : Status(); !removed) return removed;
  for (const std::string& warning : *warnings) Log(warning);
  StopJobOnInternalFailure(*supervisor_);
  // A running process is not stopped for a pager that it has never depended on.
  if (kind_ != Finder::Command::kRunning) supervisor_->ending = SupervisorState::Ending::kUnforeseen;
  if (kind_ == Finder::Command::kRunning && settings_.log_file.empty()) acceptor_->LetGoOfLog();
  return {};
}

void EventLoop::WatchHits() {
  // A short or small job would not gain what the hook costs to load. A running process has pages that need an
  // age.
  const bool running = kind_ == Finder::Command::kRunning;
  engine_->WatchHits(hits_.emplace(*engine_, statistics(), tasks_, settings_.host),
                     running ? now_ : now_ + std::chrono::seconds(1), PageCount(8 * kMiB / kPageSize));
  if (running) engine_->AwaitHitsUntil(now_ + std::chrono::seconds(3));
}

Status EventLoop::StartWatch() {
  return job_processes_.emplace(*engine_, statistics(), tasks_, settings_.host)
      .Start(credentials_, kernel_,
             {statistics().command_pid, kind_, settings_.preload_only, scope_,
              [this](const Result<Finder::Attached>& outcome) { OnAttached(outcome); },
              [this](pid_t pid) { return ListenBeside(pid); }});
}

// Another thread calls this, and closes the socket. A late event for it makes the loop accept in vain.
Result<Fd> EventLoop::ListenBeside(pid_t pid) {
  Result<Fd> listener = AgentListener::OpenBeside(credentials_, pid);
  if (!listener || !*listener) return listener;
  const EventSource source{EventSource::kListener, static_cast<uint32_t>(listener->get())};
  if (const Status added = poller_.Add(listener->get(), source.token()); !added) return added.error();
  return listener;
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
  if (kind_ == Finder::Command::kRunning) {
    // The pager starts with all signals blocked, so these wait even though they are ignored.
    sigset_t ending;
    sigemptyset(&ending);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&ending, signal);
    signals_.Reset(signalfd(-1, &ending, SFD_NONBLOCK | SFD_CLOEXEC));
    if (!signals_) return SystemError("cannot catch signals");
  }
  const std::pair<int, EventSource::Kind> sources[] = {
      {signals_.get(), EventSource::kSignal},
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

}  // namespace farheap
