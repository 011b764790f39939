#include "pager/linux/proc/outside_memory.h"

#include <algorithm>

#include "common/base/format.h"
#include "common/os/proc_files.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {

JobMemory JobMemory::Measure(std::span<const ProcessStat> processes, const std::set<pid_t>& paged) {
  JobMemory memory;
  uint64_t largest = 0;
  uint64_t shared_huge = 0;
  for (const ProcessStat& process : processes) {
    const ProcDirectory directory = ProcDirectory::OfLiveThread(process.pid);
    // A lone process shares nothing, and is spared the walk, which holds up its mapping calls.
    ProcFields fields = processes.size() > 1 ? directory.MemoryTotals() : ProcFields("");
    // Of another user's process there are only the totals, in which shared pages count in full.
    const bool exact = !fields.empty();
    if (!exact) fields = directory.Status();
    memory.shared += fields.Bytes(exact ? "Pss_Shmem" : "RssShmem");
    shared_huge = std::max(shared_huge, fields.Bytes("Shared_Hugetlb"));
    const uint64_t own = fields.Bytes(exact ? "Pss_Anon" : "RssAnon") +
                         fields.Bytes(exact ? "Private_Hugetlb" : "HugetlbPages");
    (paged.contains(process.pid) ? memory.paged : memory.unpaged) += own;
    if (paged.contains(process.pid) || own <= largest) continue;
    largest = own;
    memory.largest_unpaged = process;
  }
  memory.shared += shared_huge;
  return memory;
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
