#include "pager/trace/finder.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "pager/linux/proc/job_members.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/trace/areas.h"
#include "pager/trace/injector.h"
#include "pager/trace/refusals.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

// An agent is a thread that the program may notice, so a small process gets none. The preload has attached by
// then.
constexpr uint64_t kLargePages = 12 * kMiB / kPageSize;
// A mapping can be replaced by one of the same size, which shows only in what is resident.
constexpr uint64_t kGrowthPages = 2 * kMiB / kPageSize;
constexpr Duration kLookAtLeastEvery = milliseconds(250);
// Reading a process's mappings takes at most this share of a core.
constexpr int kShare = 5;
constexpr Duration kPatience = std::chrono::seconds(3);

// The loader's changes to a program's own files count as anonymous, but cannot be paged. Chromium has over 12
// MiB.
uint64_t PagesCopiedFromFiles(pid_t pid) {
  uint64_t bytes = 0;
  for (const MappingUse& use : ReadMappingUses(pid))
    bytes += use.line.file.inode != 0 ? use.anonymous_bytes : 0;
  return bytes / kPageSize;
}

bool MayPass(int error) { return error == EAGAIN || error == kUnsafeState; }

bool SharesMemory(pid_t one, pid_t other) { return syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0; }

}  // namespace

bool Finder::Stop() {
  stopped_ = true;
  return std::unique_lock(tracing_, std::try_to_lock).owns_lock();
}

bool Finder::IsLarge(pid_t pid) { return ProcessSize::Read(pid).anonymous >= kLargePages; }

void Finder::AttachRunning(std::span<const ProcessStat> processes, const JobScope& scope) {
  std::vector<pid_t> left;
  if (!scope.cgroup) left.push_back(command_);
  for (const ProcessStat& process : processes) {
    if ((scope.cgroup || process.pid != command_) && IsLarge(process.pid) &&
        !SharesMemory(process.pid, process.parent))
      left.push_back(process.pid);
  }
  std::map<pid_t, Result<Duration>> outcomes;
  for (const Time end = Clock::now() + kPatience;; std::this_thread::sleep_for(milliseconds(20))) {
    std::erase_if(left, [&](pid_t pid) {
      const Result<Duration>& outcome = outcomes.insert_or_assign(pid, Inject(pid)).first->second;
      return outcome || !MayPass(outcome.error().code);
    });
    if (left.empty() || Clock::now() >= end) break;
  }
  Attached attached;
  bool any = false;
  for (const auto& [pid, outcome] : outcomes) {
    if (!outcome && !scope.several()) return callbacks_.attached(outcome.error());
    if (outcome) {
      any = true;
      attached.longest_stop = std::max(attached.longest_stop, *outcome);
    } else if (outcome.error().code != ESRCH) {
      attached.refusals.push_back(Format("process {} ({}) is not paged: {}", pid,
                                         ProcDirectory::Of(pid).Name(), outcome.error().message));
    }
  }
  if (!any && !attached.refusals.empty()) return callbacks_.attached(Error{attached.refusals[0]});
  callbacks_.attached(attached);
}

Time Finder::Look() {
  Time deadline = Time::max();
  for (auto& [pid, watched] : watched_) {
    if (Clock::now() < watched.due_at) {
      deadline = std::min(deadline, watched.due_at);
      continue;
    }
    const ProcessSize size = ProcessSize::Read(pid);
    const Time now = Clock::now();
    const Time next = watched.target.token == 0
                          ? ConsiderInjecting(watched, size, now)
                          : std::min(LookForMappings(watched, size, now), WatchRemovals(watched, size, now));
    watched.due_at = next;
    deadline = std::min(deadline, next);
  }
  return deadline;
}

void Finder::SetTargets(const std::vector<Target>& targets) {
  std::map<pid_t, Watched> before = std::exchange(watched_, {});
  for (const Target& target : targets) {
    auto known = before.extract(target.process.pid);
    if (known && known.mapped().target.token == target.token) watched_.insert(std::move(known));
    Watched& watched = watched_[target.process.pid];
    if (target.removals != watched.target.removals || target.process != watched.target.process)
      watched.due_at = {};
    watched.target = target;
    if (target.has_found && !watched.alarm) {
      watched.alarm.emplace(target.process.pid);
      watched.due_at = {};
    }
  }
}

void Finder::NoteActivity(pid_t pid) {
  if (const auto found = watched_.find(pid); found != watched_.end()) found->second.due_at = {};
}

void Finder::NoteUnmap(pid_t pid) {
  if (const auto found = watched_.find(pid); found != watched_.end()) {
    found->second.unmapped = true;
    found->second.due_at = {};
  }
}

Time Finder::LookForMappings(Watched& watched, ProcessSize size, Time now) {
  if (!why_not_.empty() || (size == watched.size && !watched.unmapped)) return Time::max();
  const bool changed = watched.unmapped || size.mapped != watched.size.mapped ||
                       size.writable != watched.size.writable ||
                       size.anonymous >= watched.size.anonymous + kGrowthPages;
  const Time at = std::max(watched.next_look_at, changed ? now : watched.looked_at + kLookAtLeastEvery);
  if (now < at) return at;
  const pid_t pid = watched.target.process.pid;
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  const std::vector<MapsLine> maps = ReadMaps(pid);
  CheckForMemoryFile(watched, now);
  std::vector<PageRange> blocks = FindThreadBlocks(pid);
  std::vector<FoundArea> areas = ChooseAreas(maps, blocks, job_, !watched.target.injected);
  if (watched.has_memory_file) areas.clear();
  callbacks_.found(watched.target.token, std::move(areas), std::move(blocks));
  watched.size = size;
  watched.unmapped = false;
  watched.looked_at = now;
  // A process that has only ever used the preload is looked at ten times less.
  watched.next_look_at =
      now + (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before) * (watched.alarm ? kShare : 10 * kShare);
  return Time::max();
}

void Finder::CheckForMemoryFile(Watched& watched, Time now) {
  if (!watched.target.injected || watched.has_memory_file || now < watched.next_descriptors_at) return;
  const pid_t pid = watched.target.process.pid;
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  const Status checked = CheckOwnMemoryFile(pid, ProcDirectory::Of(pid).Descriptors().value_or({}));
  watched.next_descriptors_at = now + (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before) * 10 * kShare;
  watched.has_memory_file = !checked;
  if (!checked)
    Log(Format("process {} keeps new memory local, outside the budget: {}", pid, checked.error().message));
}

Time Finder::WatchRemovals(Watched& watched, ProcessSize size, Time now) {
  if (!watched.advice && watched.watched_removals == watched.target.removals) return Time::max();
  if (now < watched.next_advice_at) return watched.next_advice_at;
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  if (!watched.advice) {
    watched.watched_removals = watched.target.removals;
    watched.advice.emplace(watched.target.process.pid, PageCount(size.anonymous));
  }
  if (watched.advice->Over()) {
    callbacks_.removals_over(watched.target.token, watched.watched_removals);
    watched.advice.reset();
  }
  return watched.next_advice_at =
             now + std::max<Duration>(milliseconds(20), (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before) * 100);
}

Time Finder::ConsiderInjecting(Watched& watched, ProcessSize size, Time now) {
  const ProcessStat& process = watched.target.process;
  if (watched.injecting) return Time::max();
  if (now < watched.retry_at) return watched.retry_at;
  const std::string program = ProcDirectory::Of(process.pid).Program();
  // The loader takes a moment to bring in the preload, so a process that has none is looked at again as it
  // grows.
  if (std::exchange(watched.program, program) != program) {
    watched.tried = watched.has_preload = false;
    watched.copied_pages = 0;
  }
  if (watched.tried) return Time::max();
  if (!watched.has_preload && size.mapped != std::exchange(watched.size, size).mapped) {
    const JobTraces traces(job_, ReadMaps(process.pid));
    watched.has_preload = traces.preload != 0 && CheckProgram(program);
    watched.has_marker = traces.marker != 0;
  }
  if (watched.has_preload || !why_not_.empty()) {
    watched.alarm.reset();
  } else if (!watched.alarm) {
    watched.alarm.emplace(process.pid);
  }
  if (watched.has_marker && why_not_.empty() && !watched.identified &&
      !SharesMemory(process.pid, process.parent)) {
    watched.identified = true;
    callbacks_.offload([this, pid = process.pid]() -> TaskQueue::Task {
      return [this, pid, token = ReadToken(pid, job_)] { callbacks_.identified(token, pid); };
    });
  }
  // Counting walks the page tables, and cannot matter in a process that is far larger.
  if (size.anonymous >= kLargePages + watched.copied_pages && size.anonymous < 16 * kLargePages)
    watched.copied_pages = PagesCopiedFromFiles(process.pid);
  const bool large = size.anonymous >= kLargePages + watched.copied_pages;
  const bool is_static_command = kind_ == Command::kStatic && process.pid == command_;
  // `farheap run` has yet to execute the command.
  if (is_static_command && program.ends_with("/farheap")) return now + std::chrono::microseconds(500);
  if (!large && (watched.has_preload || !(watched.has_marker || is_static_command))) return Time::max();
  // A child of vfork has its parent's memory until it executes a program.
  if (size.mapped == 0 || (why_not_.empty() && SharesMemory(process.pid, process.parent)))
    return now + milliseconds(5);
  watched.tried = true;
  watched.alarm.reset();
  // If the preload has attached or cannot, it has said what there is to say.
  if (watched.has_preload && (!why_not_.empty() || JobTraces(job_, ReadMaps(process.pid)).marker != 0))
    return Time::max();
  if (IsInOtherJob(job_, process.pid)) return Time::max();
  watched.injecting = true;
  callbacks_.offload([this, pid = process.pid]() -> TaskQueue::Task {
    return [this, pid, injected = Inject(pid)] { OnInjected(pid, injected); };
  });
  return Time::max();
}

void Finder::OnInjected(pid_t pid, const Result<Duration>& injected) {
  const auto found = watched_.find(pid);
  if (found == watched_.end() || !std::exchange(found->second.injecting, false)) return;
  Watched& watched = found->second;
  const int error = injected ? 0 : injected.error().code;
  const bool executed = ProcDirectory::Of(pid).Program() != watched.program;
  if (MayPass(error) || error == EBUSY) watched.tried = false;
  watched.due_at = MayPass(error) || executed ? Time() : Time::max();
  if (MayPass(error)) {
    // To find an unsafe state takes a stop, which starts the timeout of the thread's call again.
    const std::chrono::seconds longest(error == kUnsafeState ? 600 : 1);
    watched.retry_after = std::min<Duration>(2 * watched.retry_after, longest);
    watched.retry_at = Clock::now() + watched.retry_after;
  }
  const bool harmless = (MayPass(error) && watched.retry_after < std::chrono::seconds(1)) || executed ||
                        error == ESRCH || error == EEXIST || error == ECANCELED ||
                        ProcessSize::Read(pid).mapped == 0;
  if (injected || harmless || watched.has_preload || std::exchange(watched.warned, true)) return;
  has_warned_ = true;
  Log(Format("process {} ({}) is not paged, so it may exceed the budget: {}", pid,
             ProcDirectory::Of(pid).Name(), injected.error().message));
}

Result<Duration> Finder::Inject(pid_t pid) {
  const std::lock_guard lock(tracing_);
  if (stopped_) return Error{"the job is ending", ECANCELED};
  if (const Status program = CheckProgram(ProcDirectory::Of(pid).Program()); !program) return program.error();
  if (!why_not_.empty()) return Error{why_not_};
  if (const Status other = kind_ == Command::kRunning ? CheckNotFarheap(pid) : Status(); !other)
    return other.error();
  // Without this socket the agent may still reach the pager through /dev/shm.
  const Result<Fd> listener = callbacks_.listen(pid);
  Result<Duration> injected = InjectAgent(pid, job_);
  const int error = injected ? 0 : injected.error().code;
  if (error == ESRCH && ProcessSize::Read(pid).mapped != 0)
    return Error{"its threads end before one can be stopped; try again", EAGAIN};
  return !listener && error == ECONNREFUSED ? listener.error() : injected;
}

}  // namespace farheap
