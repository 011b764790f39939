#include "pager/linux/proc/outside_memory.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/format.h"
#include "common/base/page.h"
#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/channel.h"

namespace farheap {

namespace {

uint64_t PrivateHugetlbBytes(pid_t pid) {
  uint64_t bytes = 0;
  for (const MappingUse& use : ReadMappingUses(pid))
    bytes += use.line.permissions.ends_with('p') ? use.hugetlb_bytes : 0;
  return bytes;
}

}  // namespace

JobMemory JobMemory::Measure(std::span<const ProcessStat> processes, const std::set<pid_t>& paged,
                             SharedMemory::Helper helper) {
  JobMemory memory;
  SharedMemory shared(std::move(helper));
  uint64_t most = 0;
  uint64_t most_unpaged = 0;
  for (const ProcessStat& process : processes) {
    shared.Add(process.pid);
    const ProcDirectory directory = ProcDirectory::OfLiveThread(process.pid);
    const ProcFields status = directory.Status();
    // A lone process is spared the walk, which holds up its mapping calls. Another user's is closed to it.
    const ProcFields totals = processes.size() > 1 ? directory.MemoryTotals() : ProcFields("");
    uint64_t own = totals.empty() ? status.Bytes("RssAnon") : totals.Bytes("Pss_Anon");
    if (status.Bytes("HugetlbPages") > 0) own += PrivateHugetlbBytes(process.pid);
    (paged.contains(process.pid) ? memory.paged : memory.unpaged) += own;
    if (own > most) memory.largest = process.pid;
    most = std::max(most, own);
    if (paged.contains(process.pid) || own <= most_unpaged) continue;
    most_unpaged = own;
    memory.largest_unpaged = process;
  }
  memory.shared = shared.Bytes();
  return memory;
}

uint64_t JobMemory::MeasureRelatives(std::span<const ProcessStat> processes, const std::set<pid_t>& paged) {
  const uint64_t began_at = ProcessStat::Read(getpid()).value_or(ProcessStat()).started_at;
  std::set<uint64_t> stacks;
  std::set<pid_t> no_relatives = paged;
  for (const ProcessStat& process : processes) {
    if (paged.contains(process.pid) && process.stack_start != 0) stacks.insert(process.stack_start);
    if (process.started_at > began_at) no_relatives.insert(process.pid);
  }
  std::map<uint64_t, uint64_t> largest;
  for (const pid_t pid : ListProcesses()) {
    const std::optional<ProcessStat> other =
        no_relatives.contains(pid) ? std::nullopt : ProcessStat::Read(pid);
    if (!other || !stacks.contains(other->stack_start)) continue;
    // This one has joined the job since its processes were listed.
    if (other->started_at > began_at && no_relatives.contains(other->parent)) continue;
    // Another job may count what has left this one as saved.
    const uint64_t held = FindThread(pid, kAgentThreadName)
                              ? ProcDirectory::OfLiveThread(pid).Status().Bytes("VmHWM")
                              : ProcessSize::Read(pid).anonymous * kPageSize;
    largest[other->stack_start] = std::max(largest[other->stack_start], held);
  }
  uint64_t bytes = 0;
  for (const auto& [stack, held] : largest) bytes += held;
  return bytes;
}

std::string JobMemory::DescribeOutside(uint64_t local_bytes) const {
  std::vector<std::pair<uint64_t, std::string>> parts = {
      {shared, "shared memory"},
      {Unregistered(local_bytes), "stacks and other private memory that cannot be paged"},
      {Outside(local_bytes) - shared - Unregistered(local_bytes),
       Format("processes that are not paged, such as {} ({})", largest_unpaged.pid, largest_unpaged.name)}};
  std::ranges::sort(parts, std::greater());
  std::vector<std::string> texts;
  for (const auto& [bytes, what] : parts) {
    if (bytes >= Outside(local_bytes) / 10) texts.push_back(Format("{} in {}", FormatSize(bytes), what));
  }
  return Join(texts, ", ");
}

}  // namespace farheap
