#include "cli/survey/survey.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/base/format.h"
#include "common/base/less.h"
#include "common/os/proc_maps.h"

namespace farheap {
namespace {

// Such memory lies in a file of tmpfs. A memfd, a SysV segment and MAP_SHARED|MAP_ANONYMOUS all use one that
// the kernel has mounted for itself.
class SharedMemoryTest {
 public:
  explicit SharedMemoryTest(pid_t pid) {
    struct stat own{};
    if (fstat(Fd(memfd_create("farheap-survey", MFD_CLOEXEC)).get(), &own) == 0) devices_.insert(own.st_dev);
    for (const Mount& mount : ReadMounts(ProcDirectory::OfLiveThread(pid).Open("mountinfo", O_RDONLY))) {
      if (mount.type == "tmpfs") devices_.insert(mount.device);
    }
  }

  bool operator()(const MapsLine& line) const {
    return line.permissions.ends_with('s') && devices_.contains(line.file.device);
  }

 private:
  std::set<dev_t> devices_;
};

}  // namespace

std::vector<pid_t> Survey::LargeProcesses(uint64_t least_bytes) {
  std::vector<pid_t> pids = ListProcesses();
  std::erase_if(pids, [&](pid_t pid) {
    const ProcFields status = ProcDirectory::OfLiveThread(pid).Status();
    return status.Bytes("RssAnon") + status.Bytes("RssShmem") < least_bytes || ReadMaps(pid).empty();
  });
  return pids;
}

Status Survey::Watch(pid_t pid) {
  const std::optional<ProcessStat> process = ProcessStat::Read(pid);
  if (!process) return Error{Format("there is no process {}", pid), ESRCH};
  if (const Status cleared = ClearAccessedBits(pid); !cleared || ReadMaps(pid).empty()) {
    return Error{
        Format("cannot watch process {}: it is another user's, or has no memory of its own; use sudo", pid),
        EACCES};
  }
  watched_.push_back(*process);
  return {};
}

void Survey::WatchSharers(const std::set<pid_t>& left_out) {
  std::set<FileId> files;
  for (const ProcessStat& process : watched_) {
    const SharedMemoryTest is_shared(process.pid);
    for (const MapsLine& line : ReadMaps(process.pid)) {
      if (is_shared(line)) files.insert(line.file);
    }
  }
  const auto shared = [&](const MapsLine& line) { return files.contains(line.file); };
  for (const pid_t pid : files.empty() ? std::vector<pid_t>() : ListProcesses()) {
    if (!left_out.contains(pid) && std::ranges::count(watched_, pid, &ProcessStat::pid) == 0 &&
        std::ranges::any_of(ReadMaps(pid), shared) && ClearAccessedBits(pid))
      sharers_.push_back(pid);
  }
}

std::vector<Result<Survey::Finding>> Survey::Finish() const {
  // The kernel does not say which pages were used. So each process is taken to have used other ones.
  std::map<FileId, uint64_t> used_of_file;
  const auto read = [&](pid_t pid) {
    std::vector<MappingUse> mappings = ReadMappingUses(pid);
    for (const MappingUse& mapping : mappings) used_of_file[mapping.line.file] += mapping.used_bytes;
    return mappings;
  };
  for (const pid_t pid : sharers_) read(pid);
  std::map<pid_t, std::vector<MappingUse>> mappings_of;
  for (const ProcessStat& process : watched_) mappings_of[process.pid] = read(process.pid);

  std::vector<Result<Finding>> findings;
  for (const ProcessStat& process : watched_) {
    const std::optional<ProcessStat> now = ProcessStat::Read(process.pid);
    if (!now || now->started_at != process.started_at || mappings_of[process.pid].empty()) {
      findings.emplace_back(Error{Format("process {} has ended during the survey", process.pid), ESRCH});
      continue;
    }
    Finding finding{process.pid, ProcDirectory::OfLiveThread(process.pid).CommandLine()};
    const SharedMemoryTest is_shared(process.pid);
    std::map<FileId, uint64_t> resident_of_file;
    for (const MappingUse& mapping : mappings_of[process.pid]) {
      if (is_shared(mapping.line)) resident_of_file[mapping.line.file] += mapping.resident_bytes;
      finding.resident_bytes += mapping.anonymous_bytes;
      finding.cold_bytes += Less(mapping.anonymous_bytes, mapping.used_bytes);
      finding.huge_bytes += mapping.huge_bytes;
    }
    for (const auto& [file, resident] : resident_of_file) {
      finding.resident_bytes += resident;
      finding.cold_shared_bytes += Less(resident, used_of_file[file]);
    }
    finding.cold_bytes += finding.cold_shared_bytes;
    findings.emplace_back(std::move(finding));
  }
  return findings;
}

}  // namespace farheap
