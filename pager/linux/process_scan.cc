#include "pager/linux/process_scan.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "common/base/format.h"
#include "common/os/read_file.h"
#include "pager/linux/proc_files.h"
#include "pager/protocol/channel.h"

namespace farheap {
namespace {

// The directory of each thread that can be seen.
std::vector<std::string> Threads(pid_t pid) {
  const std::string tasks = Format("/proc/{}/task/", pid);
  std::vector<std::string> threads;
  for (const pid_t tid : ListIds(tasks)) threads.push_back(Format("{}{}", tasks, tid));
  return threads;
}

Result<std::vector<int>> Descriptors(const std::string& task, std::string_view target) {
  const Result<std::vector<std::string>> all = ListDirectory(task + "/fd");
  if (!all) return all.error();
  std::vector<int> matching;
  for (const std::string& fd : *all) {
    char link[64] = {};
    const std::string path = Format("{}/fd/{}", task, fd);
    if (readlink(path.c_str(), link, sizeof link - 1) < 0 && errno != ENOENT)
      return SystemError("cannot read " + path);
    if (std::string_view(link).starts_with(target)) matching.push_back(std::stoi(fd));
  }
  return matching;
}

// io_uring does not count what a privileged process pins. A busy ring may leave its buffers unlisted.
bool MayHaveRingBuffers(const std::string& task) {
  const Result<std::vector<int>> rings = Descriptors(task, "anon_inode:[io_uring]");
  return !rings || std::any_of(rings->begin(), rings->end(), [&](int fd) {
    return NumberAfter(ReadTrimmed(Format("{}/fdinfo/{}", task, fd)), "UserBufs:") != 0;
  });
}

}  // namespace

bool ThreadIsStopped(pid_t pid, std::string_view thread_name) {
  const std::string label = " (" + std::string(thread_name) + ") ";
  for (const std::string& thread : Threads(pid)) {
    const std::string stat = ReadTrimmed(thread + "/stat");
    if (const size_t at = stat.find(label); at != std::string::npos) {
      const char state = stat[at + label.size()];
      return state == 'T' || state == 't';
    }
  }
  return false;
}

std::optional<int> CoreOf(pid_t thread) {
  constexpr int kFieldsAfterName = 37;
  const std::string stat = ReadTrimmed(Format("/proc/{0}/task/{0}/stat", thread));
  size_t at = stat.rfind(')');
  for (int field = 0; field < kFieldsAfterName && at != std::string::npos; ++field)
    at = stat.find(' ', at + 1);
  if (at == std::string::npos) return std::nullopt;
  return static_cast<int>(std::strtol(&stat[at], nullptr, 10));
}

bool OneThreadLeft(pid_t pid) {
  const std::string status = ReadTrimmed(Format("/proc/{}/status", pid));
  return status.find("\nState:\tZ") != std::string::npos && NumberAfter(status, "Threads:") == 2;
}

bool MayHavePinnedMemory(pid_t pid) {
  for (const std::string& thread : Threads(pid)) {
    const std::string status = ReadTrimmed(thread + "/status");
    const std::optional<uint64_t> kib = NumberAfter(status, "VmPin:");
    // The agent has a descriptor table of its own, which says nothing of the program's.
    if (!kib || status.starts_with(std::string("Name:\t") + kAgentThreadName)) continue;
    return *kib > 0 || MayHaveRingBuffers(thread);
  }
  return true;
}

bool MayBeInit(pid_t pid) {
  const std::string status = ReadTrimmed(Format("/proc/{}/status", pid));
  const size_t line = status.find("\nNSpid:");
  return line == std::string::npos || status.substr(0, status.find('\n', line + 1)).ends_with("\t1");
}

bool ReadProcessFile(pid_t pid, const std::string& name, uint64_t offset, std::span<std::byte> into) {
  const auto read = [&](const std::string& task) {
    const Fd file(open((task + "/" + name).c_str(), O_RDONLY | O_CLOEXEC));
    return pread(file.get(), into.data(), into.size(), static_cast<off_t>(offset)) == std::ssize(into);
  };
  return read(Format("/proc/{}", pid)) || std::ranges::any_of(Threads(pid), read);
}

void KillProcessesMapping(std::string_view memory_name) {
  const std::string name = "/memfd:" + std::string(memory_name);
  const auto is_marker = [&](const MapsLine& line) { return line.name.starts_with(name); };
  for (const pid_t pid : ListIds("/proc")) {
    // Opened first, so that a number which is reused meanwhile cannot name another process.
    const Fd process = OpenProcess(pid);
    if (process && pid != getpid() && std::ranges::any_of(ReadMaps(pid), is_marker)) KillProcess(process);
  }
}

Result<std::vector<int>> OwnDescriptors(std::string_view target) { return Descriptors("/proc/self", target); }

std::vector<std::string> CommandLine(pid_t pid) {
  std::ifstream file(Format("/proc/{}/cmdline", pid));
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

Duration CpuTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Fd OpenProcess(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

void KillProcess(const Fd& process) { syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0); }

}  // namespace farheap
