#include "pager/linux/userfault/caller_tracer.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csetjmp>
#include <csignal>
#include <thread>

#include "common/arch/raw_syscall.h"
#include "common/arch/registers.h"
#include "common/base/less.h"
#include "common/os/proc_files.h"
#include "pager/linux/userfault/userfault.h"

namespace farheap {
namespace {

constexpr int kMostTries = 3;

// False if the time ran out. The kernel restarts the call after any signal handler, so the handler jumps out
// of it. The pager's threads all block SIGALRM otherwise.
bool SeizeInTime(pid_t tid) {
  static sigjmp_buf out_of_time;
  [[maybe_unused]] static const auto before = std::signal(SIGALRM, [](int) { siglongjmp(out_of_time, 1); });
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  // The handler runs with the signal blocked, and so it stays.
  if (sigsetjmp(out_of_time, 0) != 0) return false;
  constexpr itimerval kSoon{.it_value = {0, 10'000}};
  constexpr itimerval kNever{};
  setitimer(ITIMER_REAL, &kSoon, nullptr);
  pthread_sigmask(SIG_UNBLOCK, &alarm, nullptr);
  ptrace(PTRACE_SEIZE, tid, 0, 0);
  setitimer(ITIMER_REAL, &kNever, nullptr);
  pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
  return true;
}

std::optional<HeldCall> CallOf(pid_t tid, const SystemCallState& call) {
  using enum HeldCall::Kind;
  const std::array<uint64_t, 6>& a = call.arguments;
  const auto pages = [](uint64_t address, uint64_t size) { return PagesOf({address, address + size}); };
  switch (call.known ? call.number : -1) {
    case SYS_mmap:
    case SYS_munmap:
      return HeldCall{tid, kUnmap, pages(a[0], a[1])};
    case SYS_brk:
      return HeldCall{tid, kUnmap, pages(RoundUpToPage(a[0]), kPageSize)};
    case SYS_mremap:
      return HeldCall{tid, kRemap, pages(a[0], a[1]),
                      (a[3] & MREMAP_FIXED) != 0 ? pages(a[4], a[2]) : PageRange()};
    case SYS_madvise:
      return HeldCall{tid, kAdvise, pages(a[0], a[1])};
    // Its ranges are in the process's memory, so its events count as those of an unknown caller.
    case SYS_process_madvise:
      return HeldCall{tid, kAdvise};
    case SYS_fork:
    case SYS_clone:
    case SYS_clone3:
      return HeldCall{tid, kFork};
    default:
      return std::nullopt;
  }
}

}  // namespace

// The parent of a killed thread does not hear of its end until the tracer has.
CallerTracer::~CallerTracer() {
  for (int i = 0; i < 1000 && !Release(); ++i) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void CallerTracer::OnEventsRead(size_t count) {
  const bool more = Userfault::Readable(userfault_);
  woken_.OnEventRead(more);
  unread_events_ = more ? Less(unread_events_, count) : 0;
  held_events_ = more ? Less(held_events_, count) : 0;
}

std::optional<std::vector<HeldCall>> CallerTracer::Hold(bool must_find) {
  if (!Userfault::Readable(userfault_)) return std::nullopt;
  if (must_find && held_events_ > 0) return std::vector<HeldCall>();
  const pid_t pid = Userfault::Changing(userfault_) ? find_pid_() : 0;
  if (pid == 0) return std::vector<HeldCall>();
  if (must_find && !woken_.AreVisible(pid)) {
    // One of them may be waiting for this core.
    std::this_thread::sleep_for(std::chrono::microseconds(1));
    return std::nullopt;
  }
  // Events are read in order, and the search finds the callers of all that came before it began.
  if (must_find) held_events_ = unread_events_;
  return Search(pid);
}

std::vector<HeldCall> CallerTracer::Search(pid_t pid) {
  std::vector<HeldCall> calls;
  size_t events = 0;
  for (const pid_t tid : ListThreads(pid)) {
    const std::optional<ProcessStat> stat = ProcessStat::Read(pid, tid);
    if (!stat || stat->state != 'D' || stat->name == kAgentThreadName) continue;
    // The first of these waits until the thread has left its core, without which the second has no answer.
    // The thread may have been in another call until then, so the first is asked again.
    SystemCallState::Read(pid, tid);
    if (!ProcDirectory::Of(pid, tid).WaitChannel().starts_with("userfaultfd_event_wait")) continue;
    const SystemCallState state = SystemCallState::Read(pid, tid);
    const std::optional<HeldCall> call = CallOf(tid, state);
    // A fork may be waiting at its gate instead.
    if (call && call->kind != HeldCall::Kind::kFork) ++events;
    if (!call || threads_.contains(tid) || !Seize(tid)) continue;
    threads_[tid].new_break = state.number == SYS_brk ? std::optional(state.arguments[0]) : std::nullopt;
    calls.push_back(*call);
  }
  unread_events_ = std::max(unread_events_, events);
  return calls;
}

// An exec keeps PTRACE_SEIZE waiting, and itself waits until the held threads that it has killed are reaped.
bool CallerTracer::Seize(pid_t tid) {
  for (int tries = 0; tries < kMostTries; ++tries) {
    const bool in_time = SeizeInTime(tid);
    // This works just if the thread is traced, whether or not the time ran out.
    if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0) return true;
    if (in_time) return false;
    for (auto& [held, thread] : threads_) Poll(held, thread);
  }
  return false;
}

void CallerTracer::Poll(pid_t tid, Thread& thread) {
  int status = 0;
  const pid_t changed = thread.ended ? 0 : waitpid(tid, &status, WNOHANG | __WALL);
  if (changed == 0) return;
  thread.stopped = changed > 0 && WIFSTOPPED(status);
  thread.ended = !thread.stopped;
  if (thread.stopped && status >> 16 == 0) thread.signal = WSTOPSIG(status);
  if (Registers registers; thread.stopped && registers.Load(tid))
    thread.worked = thread.new_break ? std::cmp_equal(registers.result(), *thread.new_break)
                                     : !SyscallFailed(registers.result());
}

std::optional<bool> CallerTracer::Worked(pid_t thread) {
  const auto found = threads_.find(thread);
  if (found == threads_.end()) return std::nullopt;
  if (!found->second.stopped) Poll(thread, found->second);
  return found->second.worked;
}

bool CallerTracer::Release() {
  for (auto next = threads_.begin(); next != threads_.end();) {
    auto& [tid, thread] = *next;
    Poll(tid, thread);
    // This fails for a thread that has been killed since it stopped.
    const bool gone = thread.ended || (thread.stopped && ptrace(PTRACE_DETACH, tid, 0, thread.signal) == 0);
    next = gone ? threads_.erase(next) : std::next(next);
  }
  return threads_.empty();
}

}  // namespace farheap
