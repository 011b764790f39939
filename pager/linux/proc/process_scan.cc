#include "pager/linux/proc/process_scan.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "pager/protocol/channel.h"

namespace farheap {
namespace {

Result<std::vector<int>> Descriptors(const ProcDirectory& task, std::string_view target) {
  const Result<std::vector<OpenDescriptor>> all = task.Descriptors();
  if (!all) return all.error();
  std::vector<int> matching;
  for (const OpenDescriptor& descriptor : *all) {
    if (descriptor.target.starts_with(target)) matching.push_back(descriptor.number);
  }
  return matching;
}

// io_uring does not count what a privileged process pins. A busy ring may leave its buffers unlisted.
bool MayHaveRingBuffers(const ProcDirectory& task) {
  const Result<std::vector<int>> rings = Descriptors(task, "anon_inode:[io_uring]");
  return !rings ||
         std::ranges::any_of(*rings, [&](int fd) { return task.DescriptorInfo(fd).Number("UserBufs") != 0; });
}

}  // namespace

std::optional<pid_t> FindThread(pid_t pid, std::string_view name) {
  for (const pid_t tid : ListThreads(pid)) {
    if (ProcDirectory::Of(pid, tid).Name() == name) return tid;
  }
  return std::nullopt;
}

bool ThreadIsStopped(pid_t pid, std::string_view thread_name) {
  const std::optional<pid_t> tid = FindThread(pid, thread_name);
  const std::optional<ProcessStat> thread = tid ? ProcessStat::Read(pid, *tid) : std::nullopt;
  return thread && (thread->state == 'T' || thread->state == 't');
}

bool OneThreadLeft(pid_t pid) {
  const ProcFields status = ProcDirectory::Of(pid).Status();
  return status.Text("State").starts_with('Z') && status.Number("Threads") == 2;
}

bool MayHavePinnedMemory(pid_t pid) {
  for (const pid_t tid : ListThreads(pid)) {
    const ProcDirectory thread = ProcDirectory::Of(pid, tid);
    const ProcFields status = thread.Status();
    const std::optional<uint64_t> kib = status.Number("VmPin");
    // The agent has a descriptor table of its own, which says nothing of the program's.
    if (!kib || status.Text("Name") == kAgentThreadName) continue;
    return *kib > 0 || MayHaveRingBuffers(thread);
  }
  return true;
}

bool MayBeInit(pid_t pid) {
  const std::vector<uint64_t> nested_pids = ProcDirectory::Of(pid).Status().Numbers("NSpid");
  return nested_pids.empty() || nested_pids.back() == 1;
}

bool ReadProcessFile(pid_t pid, const std::string& name, uint64_t offset, std::span<std::byte> into) {
  const auto read = [&](const ProcDirectory& task) {
    const Fd file = task.Open(name, O_RDONLY);
    return pread(file.get(), into.data(), into.size(), static_cast<off_t>(offset)) == std::ssize(into);
  };
  return read(ProcDirectory::Of(pid)) ||
         std::ranges::any_of(ListThreads(pid), [&](pid_t tid) { return read(ProcDirectory::Of(pid, tid)); });
}

void KillProcessesMapping(std::string_view memory_name) {
  const std::string name = "/memfd:" + std::string(memory_name);
  const auto is_marker = [&](const MapsLine& line) { return line.name.starts_with(name); };
  for (const pid_t pid : ListProcesses()) {
    // Opened first, so that a number which is reused meanwhile cannot name another process.
    const Fd process = OpenProcess(pid);
    if (process && pid != getpid() && std::ranges::any_of(ReadMaps(pid), is_marker)) KillProcess(process);
  }
}

Result<std::vector<int>> OwnDescriptors(std::string_view target) {
  return Descriptors(ProcDirectory::Self(), target);
}

Duration CpuTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Fd OpenProcess(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

Fd CopyDescriptor(pid_t pid, pid_t tid, int number) {
  // PIDFD_THREAD, which Linux 6.9 added.
  Fd owner(static_cast<int>(syscall(SYS_pidfd_open, tid, O_EXCL)));
  if (!owner) owner = OpenProcess(pid);
  return Fd(static_cast<int>(syscall(SYS_pidfd_getfd, owner.get(), number, 0)));
}

void KillProcess(const Fd& process) { syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0); }

}  // namespace farheap
