#include "pager/linux/proc/outside_memory.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/format.h"
#include "common/base/page.h"
#include "common/os/proc_files.h"
#include "common/text/size.h"
#include "common/text/text.h"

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
  uint64_t largest = 0;
  for (const ProcessStat& process : processes) {
    shared.Add(process.pid);
    const ProcDirectory directory = ProcDirectory::OfLiveThread(process.pid);
    const ProcFields status = directory.Status();
    // A lone process is spared the walk, which holds up its mapping calls. Another user's is closed to it.
    const ProcFields totals = processes.size() > 1 ? directory.MemoryTotals() : ProcFields("");
    uint64_t own = totals.empty() ? status.Bytes("RssAnon") : totals.Bytes("Pss_Anon");
    if (status.Bytes("HugetlbPages") > 0) own += PrivateHugetlbBytes(process.pid);
    (paged.contains(process.pid) ? memory.paged : memory.unpaged) += own;
    if (paged.contains(process.pid) || own <= largest) continue;
    largest = own;
    memory.largest_unpaged = process;
  }
  memory.shared = shared.Bytes();
  return memory;
}

uint64_t JobMemory::MeasureRelatives(std::span<const ProcessStat> processes, const std::set<pid_t>& paged) {
  std::set<uint64_t> stacks;
  for (const ProcessStat& process : processes) {
    if (paged.contains(process.pid) && process.stack_start != 0) stacks.insert(process.stack_start);
  }
  const uint64_t began_at = ProcessStat::Read(getpid()).value_or(ProcessStat()).started_at;
  std::map<uint64_t, uint64_t> largest;
  for (const pid_t pid : ListProcesses()) {
    const std::optional<ProcessStat> other = paged.contains(pid) ? std::nullopt : ProcessStat::Read(pid);
    if (!other || other->started_at > began_at || !stacks.contains(other->stack_start)) continue;
    largest[other->stack_start] = std::max(largest[other->stack_start], ProcessSize::Read(pid).anonymous);
  }
  uint64_t pages = 0;
  for (const auto& [stack, anonymous] : largest) pages += anonymous;
  return pages * kPageSize;
}

std::string JobMemory::DescribeOutside(uint64_t local_bytes) const {
  std::vector<std::pair<uint64_t, std::string>> parts = {
      {shared, "shared memory"},
      {Unregistered(local_bytes), "stacks and other private memory that cannot be paged"},
      {unpaged,
       Format("processes that are not paged, such as {} ({})", largest_unpaged.pid, largest_unpaged.name)}};
  std::ranges::sort(parts, std::greater());
  std::vector<std::string> texts;
  for (const auto& [bytes, what] : parts) {
    if (bytes >= Outside(local_bytes) / 10) texts.push_back(Format("{} in {}", FormatSize(bytes), what));
  }
  return Join(texts, ", ");
}

}  // namespace farheap
