#include "pager/daemon/observe/observer.h"

#include <sys/prctl.h>

#include "pager/linux/proc/process_scan.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kShortestPause = milliseconds(2);
constexpr Duration kPauseWhileBusy = milliseconds(100);
constexpr Duration kPauseWhileIdle = milliseconds(2000);
// Scanning earns this share of the time, and may save some up for when the job starts or grows.
constexpr int kShare = 50;
constexpr Duration kMostSaved = milliseconds(200);

uint64_t Activity(const std::vector<ProcessStat>& processes) {
  uint64_t sum = 0;
  for (const ProcessStat& process : processes)
    sum += static_cast<uint64_t>(process.pid) + process.cpu_ticks + process.resident_pages;
  return sum;
}

// Adds the processes whose alarms have rung. False if the deadline came first.
bool AwaitSignal(Time deadline, std::vector<pid_t>& active) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, GrowthAlarm::Signal());
  const Time now = Clock::now();
  const auto wait = std::chrono::nanoseconds{std::max(deadline, now) - now}.count();
  timespec timeout{wait / 1'000'000'000, wait % 1'000'000'000};
  bool signalled = false;
  for (siginfo_t info{}; sigtimedwait(&alarm, &info, &timeout) > 0; timeout = {}) {
    if (info.si_code == SI_TIMER) active.push_back(info.si_value.sival_int);
    signalled = true;
  }
  return signalled;
}

}  // namespace

Observer::Observer(const JobCredentials& job, pid_t command, Finder::Command kind, const JobScope& scope,
                   std::shared_ptr<TaskQueue> loop)
    : job_(job),
      command_(command),
      kind_(kind),
      scope_(scope),
      loop_(std::move(loop)),
      members_(job, command, kind == Finder::Command::kRunning, scope) {
  if (const std::optional<ProcessStat> process = ProcessStat::Read(command)) processes_ = {*process};
}

void Observer::AddFinder(std::string why_not, Finder::Callbacks callbacks) {
  callbacks.offload = [this](BackgroundThread::Work work) {
    injector_->Submit([this, work = std::move(work)]() -> TaskQueue::Task {
      TaskQueue::Task result = work();
      const std::lock_guard lock(mutex_);
      inbox_.tasks.push_back(std::move(result));
      Wake();
      return [] {};
    });
  };
  finder_.emplace(job_, command_, kind_, std::move(why_not), std::move(callbacks));
}

Status Observer::Start(TaskQueue::Task on_scanned) {
  if (finder_) {
    Result<std::unique_ptr<BackgroundThread>> injector = BackgroundThread::Start(*loop_);
    if (!injector) return injector.error();
    injector_ = std::move(*injector);
  }
  Result<std::thread> thread =
      StartThread([self = shared_from_this(), on_scanned = std::move(on_scanned)] { self->Run(on_scanned); });
  if (!thread) return thread.error();
  const std::lock_guard lock(mutex_);
  thread_ = thread->native_handle();
  thread->detach();
  inbox_.unread = false;
  Wake();
  return {};
}

void Observer::Wake() {
  if (!std::exchange(inbox_.unread, true) && thread_) pthread_kill(*thread_, GrowthAlarm::Signal());
}

void Observer::Poke() {
  const std::lock_guard lock(mutex_);
  if (!poked_.exchange(true)) Wake();
}

void Observer::SetTargets(std::vector<Finder::Target> targets) {
  const std::lock_guard lock(mutex_);
  inbox_.targets = std::move(targets);
  Wake();
}

void Observer::NoteUnmap(pid_t pid) {
  const std::lock_guard lock(mutex_);
  inbox_.unmapped.insert(pid);
  Wake();
}

std::vector<ProcessStat> Observer::processes() const {
  const std::lock_guard lock(mutex_);
  return processes_;
}

std::vector<ProcessStat> Observer::Scan(bool thorough, const std::function<void()>& between) {
  const std::lock_guard members_lock(members_mutex_);
  std::vector<ProcessStat> found = members_.Find(thorough, between);
  const std::lock_guard lock(mutex_);
  return processes_ = std::move(found);
}

void Observer::ServeFinder(Time deadline) {
  std::vector<pid_t> active;
  if (!AwaitSignal(std::min(deadline, finder_due_at_), active) && Clock::now() < finder_due_at_) return;
  std::unique_lock lock(mutex_);
  const Inbox inbox = std::exchange(inbox_, {});
  lock.unlock();
  if (!finder_) return;
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  if (inbox.targets) finder_->SetTargets(*inbox.targets);
  for (const pid_t pid : active) finder_->NoteActivity(pid);
  for (const pid_t pid : inbox.unmapped) finder_->NoteUnmap(pid);
  for (const TaskQueue::Task& task : inbox.tasks) task();
  finder_due_at_ = finder_->Look();
  finder_cpu_time_ += CpuTime(CLOCK_THREAD_CPUTIME_ID) - before;
}

void Observer::Run(const TaskQueue::Task& on_scanned) {
  prctl(PR_SET_NAME, "farheap-observe");
  if (finder_ && kind_ == Finder::Command::kRunning)
    finder_->AttachRunning(scope_.several() ? FindAll() : processes(), scope_);
  const auto scan_cpu_time = [this] { return CpuTime(CLOCK_THREAD_CPUTIME_ID) - finder_cpu_time_; };
  Duration pause = kShortestPause;
  Time paid_until;
  for (uint64_t activity = 0;;) {
    const Time due_at = std::max(paid_until, Clock::now()) + pause;
    while (Clock::now() < (poked_ ? paid_until : due_at)) ServeFinder(poked_ ? paid_until : due_at);
    if (poked_.exchange(false)) pause = kShortestPause;
    const Duration before = scan_cpu_time();
    // The scan gets at least half of the time, or it might never end.
    Time serve_at;
    const std::vector<ProcessStat> processes = Scan(false, [&] {
      const Time began = Clock::now();
      if (began < serve_at) return;
      ServeFinder(began);
      serve_at = Clock::now() + (Clock::now() - began);
    });
    const bool busy = std::exchange(activity, Activity(processes)) != Activity(processes);
    loop_->Post(on_scanned);
    pause = std::min(pause * 3 / 2, busy ? kPauseWhileBusy : kPauseWhileIdle);
    paid_until =
        std::max(paid_until, Clock::now() - kMostSaved * kShare) + (scan_cpu_time() - before) * kShare;
  }
}

}  // namespace farheap
