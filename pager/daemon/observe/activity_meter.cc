#include "pager/daemon/observe/activity_meter.h"

#include <ctime>

#include "common/os/proc_files.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {
namespace {

// Of one core. The timers of a service without clients take less.
constexpr int kLeastShare = 100;

}  // namespace

bool ActivityMeter::Worked(const AddressSpaces& spaces, Duration length) {
  std::map<pid_t, Reading> readings;
  Duration spent{};
  for (const AddressSpace* space : spaces.all()) {
    clockid_t clock{};
    if (space->agent() == nullptr || clock_getcpuclockid(space->pid(), &clock) != 0) continue;
    const Reading& before = readings_[space->pid()];
    Reading& now = readings[space->pid()] = Read(*space, clock, before);
    // An agent's time counts as its process's, and must not pass for work. It is read second, so the
    // difference can be too small for a moment.
    now.program = std::max(now.all_threads - now.agent, before.program);
    spent += now.program - before.program;
  }
  readings_ = std::move(readings);
  return spent > length / kLeastShare;
}

ActivityMeter::Reading ActivityMeter::Read(const AddressSpace& space, clockid_t clock,
                                           const Reading& before) {
  Reading now = before;
  now.all_threads = CpuTime(clock);
  now.orders_finished = space.agent()->channel().finished;
  // An agent without orders has slept, which saves reading a file for each process.
  if (now.orders_finished == before.orders_finished && !space.HasOrders()) return now;
  const auto agent_time = [&] { return ProcDirectory::Of(space.pid(), now.agent_thread).RunTime(); };
  std::optional<Duration> time = agent_time();
  if (!time) {
    now.agent_thread = FindThread(space.pid(), kAgentThreadName).value_or(0);
    time = agent_time();
  }
  now.agent = time.value_or(before.agent);
  return now;
}

}  // namespace farheap
