#include "pager/daemon/event_loop.h"

#include <sys/random.h>

#include <new>

#include "common/base/log.h"
#include "common/os/read_file.h"
#include "common/text/text.h"
#include "pager/daemon/limits.h"
#include "pager/linux/process_scan.h"

namespace farheap {
namespace {

// How long the other descriptors wait while one address space is read directly.
constexpr Duration kPollInterval = std::chrono::microseconds(50);
constexpr Duration kTick = MemoryLimit::kAutoInterval;
constexpr Duration kIdleTick = std::chrono::seconds(1);

Result<JobCredentials> NewCredentials(uint64_t budget_bytes) {
  JobCredentials credentials{};
  if (getrandom(&credentials, sizeof credentials, 0) != sizeof credentials)
    return SystemError("cannot get random bytes");
  credentials.budget_bytes = budget_bytes;
  return credentials;
}

Result<KernelSupport> CheckKernel(const JobSettings& settings) {
  Result<KernelSupport> kernel = ProbeKernel();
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
  return (store.servers.empty() && store.etcd.empty()) || std::ranges::any_of(store.servers, on_this_host);
}

void StopJobWhenOutOfMemory(SupervisorState& state) {
  static SupervisorState* own = &state;
  static const std::string reason =
      SystemError("the pager cannot go on, so the job is being stopped", ENOMEM).message;
  std::set_new_handler([] {
    own->StopJob(reason);
    _exit(kLostPageStatus);
  });
}

// Slabs that are mapped over shm:// are the server's memory, and are left out with the other shared pages.
uint64_t OwnMemory(size_t channels) {
  const std::string status = ReadTrimmed("/proc/self/status");
  const uint64_t kib =
      NumberAfter(status, "RssAnon:").value_or(0) + NumberAfter(status, "RssFile:").value_or(0);
  return kib * kKiB + channels * sizeof(AgentChannel);
}

}  // namespace

Result<std::unique_ptr<EventLoop>> EventLoop::Open(JobSettings settings, pid_t command,
                                                   std::optional<JobCredentials>& credentials) {
  Result<EventPoller> poller = EventPoller::Open();
  if (!poller) return poller.error();
  std::unique_ptr<EventLoop> pager(new EventLoop(std::move(settings), std::move(*poller)));
  const Status started = pager->Start(command, credentials);
  if (started) return pager;
  if (pager->listener_.abstract) AgentListener::Unlink(pager->credentials_);
  return started.error();
}

Status EventLoop::Start(pid_t command, std::optional<JobCredentials>& credentials) {
  const Result<KernelSupport> kernel = CheckKernel(settings_);
  if (!kernel) return kernel.error();
  const Result<std::vector<std::string>> warnings = CheckLimits(MapsFarMemory(settings_.store));
  if (!warnings) return warnings.error();
  const Result<uint64_t> budget = memory_limit_.Resolve(settings_.budget);
  if (!budget) return budget.error();
  if (!settings_.stats_file.empty()) {
    if (Status writable = CheckStatisticsFile(settings_.stats_file); !writable) return writable;
  }
  const Result<JobCredentials> own = credentials ? *credentials : NewCredentials(*budget);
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
  statistics().automatic_budget = settings_.budget.kind == Budget::Kind::kAuto;
  statistics().command_pid = command;
  statistics().pager_pid = getpid();
  statistics().started_at = now_ = Clock::now();
  command_ = OpenProcess(command);
  if (!command_) return SystemError("cannot watch the command");
  if (Status kept = StartSupervisor(credentials_, *supervisor_, command_, settings_.stats_file); !kept)
    return kept;
  LogWithoutBlocking();
  if (CpuTimeLimit()) spin_.NeverSpin();

  settings_.store.client_name = "job " + std::to_string(command);
  Result<std::unique_ptr<Store>> store = Store::Open(settings_.store);
  if (!store) return Error{store.error().message, EHOSTUNREACH};
  store_ = std::move(*store);
  acceptor_ = std::make_unique<AgentAcceptor>(credentials_, poller_);
  engine_ = std::make_unique<Engine>(*kernel, *store_, poller_, statistics(), now_,
                                     [this](bool write_file) { Report(write_file); });
  if (Status opened = OpenEndpoints(); !opened) return Error{opened.error().message};
  for (const std::string& warning : *warnings) Log(warning);
  StopJobWhenOutOfMemory(*supervisor_);
  supervisor_->ending = SupervisorState::Ending::kUnforeseen;
  return {};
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
  const std::pair<int, Source> sources[] = {{listener_.abstract.get(), Source::kListener},
                                            {listener_.path.get(), Source::kListener},
                                            {command_.get(), Source::kCommand},
                                            {store_->wake_fd(), Source::kStore},
                                            {control_->fd(), Source::kControl},
                                            {metrics_ ? metrics_->fd() : -1, Source::kMetrics}};
  for (const auto& [fd, source] : sources) {
    if (fd < 0) continue;
    if (Status added = poller_.Add(fd, source, static_cast<uint32_t>(fd)); !added) return added;
  }
  return {};
}

Status EventLoop::Serve() {
  Status status = Loop();
  if (status) {
    // A straggler that finds the doors shut starts a new pager.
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
  std::optional<Duration> timeout = Duration::zero();
  while (command_running_ || !engine_->spaces().all().empty() || acceptor_->busy()) {
    const Result<bool> heard = Listen(timeout);
    const Result<bool> ran = heard ? engine_->Run(spin_.CpuContended(now_)) : heard;
    if (!ran) return ran.error();
    if (now_ - ticked_at_ >= kTick) Tick();
    const bool worked = *heard || *ran;
    if (worked) spin_.NoteWork(now_);
    timeout = worked || spin_.Spin(now_) ? Duration::zero() : PrepareToSleep();
  }
  return {};
}

Result<bool> EventLoop::Listen(std::optional<Duration> timeout) {
  bool heard = false;
  if (timeout == Duration::zero() && engine_->HasFavourite()) {
    now_ = Clock::now();
    Result<bool> read = engine_->ReadFavourite();
    if (!read || now_ - polled_at_ < kPollInterval) return read;
    heard = *read;
  } else if (Status watched = engine_->DropFavourite(); !watched) {
    return watched.error();
  }
  const std::span<const EventPoller::Ready> ready = poller_.Wait(timeout);
  polled_at_ = now_ = Clock::now();
  for (const EventPoller::Ready one : ready) {
    if (Status handled = Dispatch(one); !handled) return handled.error();
    heard = heard || one.source == Source::kUserfault || one.source == Source::kCaller;
  }
  return heard;
}

Status EventLoop::Dispatch(EventPoller::Ready ready) {
  switch (ready.source) {
    case Source::kUserfault:
      return engine_->HearSpace(SpaceId{ready.id}, spin_.Spinning(now_));
    case Source::kAgent:
      engine_->HearAgent(SpaceId{ready.id});
      break;
    case Source::kListener:
      return acceptor_->Accept(static_cast<int>(ready.id));
    case Source::kCaller:
      if (std::optional<PendingAgent> pending = acceptor_->Hear(ready.id)) {
        if (pending->pid == statistics().command_pid) command_line_ = CommandLine(pending->pid);
        return engine_->Admit(std::move(*pending));
      }
      break;
    case Source::kCommand:
      command_running_ = false;
      poller_.Remove(command_.get());
      break;
    case Source::kStore:
      break;
    case Source::kControl:
      control_.value().Serve([this](std::string_view request) { return AnswerControl(request); });
      break;
    case Source::kMetrics:
      Report(false);
      metrics_.value().Serve([this](MetricsText& text) { WriteJobMetrics(statistics(), Details(), text); });
      break;
  }
  return {};
}

std::optional<Duration> EventLoop::PrepareToSleep() {
  std::optional<Duration> limit = engine_->PrepareToSleep();
  const bool tick_owed = spin_.worked_at() >= ticked_at_;
  if (!tick_owed && !statistics().automatic_budget) return limit;
  const Duration tick = ticked_at_ + (tick_owed ? kTick : kIdleTick) - now_;
  return std::min(limit.value_or(tick), tick);
}

void EventLoop::Tick() {
  // The kernel kills every process of a PID namespace with its first, so there the file cannot wait.
  Report(statistics().command_pid == 1);
  ticked_at_ = Clock::now();
  supervisor_->cpu_time = CpuTimeUsed();
  for (const AddressSpace* space : engine_->spaces().all()) {
    if (space->agent) space->agent->Rest(now_ - kTick / 2);
  }
  if (statistics().automatic_budget) engine_->SetBudget(memory_limit_.AutoBudget(statistics().local_bytes));
}

std::string EventLoop::AnswerControl(std::string_view request) {
  constexpr std::string_view kResize = "resize ";
  if (request == "status") {
    Report(false);
    return JobJson(statistics(), Details()).text();
  }
  const auto refuse = [](const std::string& reason) { return Json::Object().Set("error", reason).text(); };
  if (!request.starts_with(kResize)) return refuse("unknown request " + Quoted(request));
  const Result<Budget> budget = ParseBudget(request.substr(kResize.size()));
  if (!budget) return refuse(budget.error().message);
  const Result<uint64_t> bytes = memory_limit_.Resolve(*budget, statistics().local_bytes);
  if (!bytes) return refuse(bytes.error().message);
  statistics().automatic_budget = budget->kind == Budget::Kind::kAuto;
  engine_->SetBudget(*bytes);
  return Json::Object().Set("budget_bytes", *bytes).text();
}

void EventLoop::Report(bool write_file) {
  engine_->UpdateStatistics();
  const auto& spaces = engine_->spaces().all();
  const auto channels =
      std::count_if(spaces.begin(), spaces.end(), [](const AddressSpace* space) { return !!space->agent; });
  uint64_t& peak = statistics().pager_peak_rss_bytes;
  peak = std::max(peak, OwnMemory(static_cast<size_t>(channels)));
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
  JobDetails details{.command = command_line_, .servers = store_->Servers()};
  for (const AddressSpace* space : engine_->spaces().all()) {
    if (space->agent) details.pids.push_back(space->agent->pid());
  }
  return details;
}

}  // namespace farheap
