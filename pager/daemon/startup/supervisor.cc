#include "pager/daemon/startup/supervisor.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/proc_files.h"
#include "pager/daemon/report/report.h"
#include "pager/daemon/startup/agent_listener.h"
#include "pager/daemon/startup/limits.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/linux/userfault/userfault.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

// Long enough for agents to end their processes with a status, which says more than a signal.
constexpr milliseconds kAgentsFirst(200);

// The pager may have died for want of descriptors, so a few are kept for looking through /proc.
using SpareDescriptors = std::array<Fd, 4>;

void StopAgents(const JobCredentials& credentials) {
  for (const int socket : OwnDescriptors("socket:").value_or({})) {
    if (!AgentListener::Owns(credentials, socket)) continue;
    const AgentMessage stop = AgentMessage::kStop;
    send(socket, &stop, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(socket, SHUT_RDWR);
  }
}

// False only if every address space of the job is known to have ended.
bool JobMayBeAlive() {
  const Result<std::vector<int>> spaces = OwnDescriptors("anon_inode:[userfaultfd]");
  return !spaces || std::ranges::any_of(*spaces, Userfault::InUse);
}

void StopJob(const JobCredentials& credentials, const Fd& command) {
  StopAgents(credentials);
  const Time deadline = Clock::now() + kAgentsFirst;
  while (JobMayBeAlive() && Clock::now() < deadline) std::this_thread::sleep_for(milliseconds(2));
  KillProcess(command);
  // A process that cannot be killed keeps waiting for its pages: that is better than reading zeros.
  for (milliseconds pause(2); JobMayBeAlive(); pause = std::min(pause * 2, milliseconds(2000))) {
    KillProcessesMapping(credentials.MemoryName().view());
    std::this_thread::sleep_for(pause);
  }
}

std::string ReasonToStop(const SupervisorState& state) {
  if (state.ending == SupervisorState::Ending::kStopJob) return std::string(state.reason.view());
  const std::optional<Duration> limit = CpuTimeLimit();
  const bool spent = limit && state.cpu_time + std::chrono::seconds(1) >= *limit;
  return Format("the pager (pid {}) died, so the job's far pages are lost and it is being stopped; {}",
                state.statistics.pager_pid,
                spent ? "it had used up its processor time, so raise 'ulimit -t'"
                      : "if nobody killed it, look for the OOM killer in the kernel's log and lower --local");
}

// Works only where the job has the privilege. The supervisor frees nothing worth having.
void HideFromOomKiller() {
  const Fd score = ProcDirectory::Self().Open("oom_score_adj", O_WRONLY);
  std::ignore = write(score.get(), "-1000", 5);
}

// The pager's first thread is watched and not its process, because another thread may be slow to end.
void AwaitEndOf(pid_t pager) {
  sigset_t signal;
  sigemptyset(&signal);
  sigaddset(&signal, SIGRTMIN);
  sigprocmask(SIG_BLOCK, &signal, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGRTMIN);
  // If the pager got as far as starting threads before that call, the signal comes when the last one ends.
  for (siginfo_t from{}; getppid() == pager && from.si_pid != pager;) sigwaitinfo(&signal, &from);
}

void Supervise(const JobCredentials& credentials, const SupervisorState& state, const Fd& command,
               StatisticsFile& stats_file, pid_t pager, SpareDescriptors& spare) {
  prctl(PR_SET_NAME, "farheap-keeper");
  setsid();
  HideFromOomKiller();
  prctl(PR_SET_DUMPABLE, 0);
  AwaitEndOf(pager);
  if (state.ending == SupervisorState::Ending::kJobOver) return;
  spare = {};
  const bool say_first = LogIsReady();
  if (say_first) Log(ReasonToStop(state));
  AgentListener::Unlink(credentials);
  const Fd nobody;
  StopJob(credentials, state.stops_command ? command : nobody);
  if (!say_first) Log(ReasonToStop(state));
  stats_file.Write(JobJson(state.statistics, {}));
}

}  // namespace

Status StartSupervisor(const JobCredentials& credentials, const SupervisorState& state, const Fd& command,
                       StatisticsFile& stats_file) {
  const pid_t pager = getpid();
  // The table is shared, so these stay open until the supervisor closes them.
  SpareDescriptors spare;
  for (Fd& fd : spare) fd.Reset(fcntl(command.get(), F_DUPFD_CLOEXEC, 0));
  const long supervisor = !spare.back() ? -1 : syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
  if (supervisor < 0)
    return SystemError("cannot start the pager's supervisor", errno, "check the limit on processes");
  if (supervisor > 0) {
    for (Fd& fd : spare) fd.Release();
    return {};
  }
  Supervise(credentials, state, command, stats_file, pager, spare);
  // The job has ended. A thread of the pager that is slow to end would keep its ports and its stderr open.
  syscall(SYS_close_range, 0, ~0U, 0);
  _exit(0);
}

}  // namespace farheap
