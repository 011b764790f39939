#include "pager/process_scan.h"

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "common/read_file.h"

namespace farheap {
namespace {

std::vector<int> NumberedEntries(const std::string& directory) {
  std::vector<int> numbers;
  for (const std::string& name : ListDirectory(directory)) {
    char* end = nullptr;
    const long number = std::strtol(name.c_str(), &end, 10);
    if (*end == '\0') numbers.push_back(static_cast<int>(number));
  }
  return numbers;
}

std::string Threads(pid_t pid) { return "/proc/" + std::to_string(pid) + "/task/"; }

// The first thread may have exited, and then shows no mappings.
bool Maps(pid_t pid, std::string_view memory_name) {
  for (const int tid : NumberedEntries(Threads(pid))) {
    std::ifstream maps(Threads(pid) + std::to_string(tid) + "/maps");
    bool any = false;
    for (std::string line; std::getline(maps, line); any = true) {
      if (line.find(memory_name) != std::string::npos) return true;
    }
    if (any) break;
  }
  return false;
}

std::vector<int> Descriptors(const std::string& task, std::string_view target) {
  std::vector<int> descriptors = NumberedEntries(task + "/fd");
  std::erase_if(descriptors, [&](int fd) {
    char link[64] = {};
    const std::string path = task + "/fd/" + std::to_string(fd);
    return readlink(path.c_str(), link, sizeof link - 1) < 0 || !std::string_view(link).starts_with(target);
  });
  return descriptors;
}

// io_uring does not count what a privileged process pins. A busy ring may leave its buffers unlisted.
bool HasRingBuffers(const std::string& task) {
  const std::vector<int> rings = Descriptors(task, "anon_inode:[io_uring]");
  return std::any_of(rings.begin(), rings.end(), [&](int fd) {
    return NumberAfter(ReadTrimmed(task + "/fdinfo/" + std::to_string(fd)), "UserBufs:") != 0;
  });
}

}  // namespace

bool ThreadIsStopped(pid_t pid, std::string_view thread_name) {
  const std::string label = " (" + std::string(thread_name) + ") ";
  for (const int tid : NumberedEntries(Threads(pid))) {
    const std::string stat = ReadTrimmed(Threads(pid) + std::to_string(tid) + "/stat");
    if (const size_t at = stat.find(label); at != std::string::npos) {
      const char state = stat[at + label.size()];
      return state == 'T' || state == 't';
    }
  }
  return false;
}

bool OneThreadLeft(pid_t pid) {
  const std::string status = ReadTrimmed("/proc/" + std::to_string(pid) + "/status");
  return status.find("\nState:\tZ") != std::string::npos && NumberAfter(status, "Threads:") == 2;
}

bool HasPinnedMemory(pid_t pid) {
  for (const int tid : NumberedEntries(Threads(pid))) {
    const std::optional<uint64_t> kib =
        NumberAfter(ReadTrimmed(Threads(pid) + std::to_string(tid) + "/status"), "VmPin:");
    if (kib) return *kib > 0 || HasRingBuffers(Threads(pid) + std::to_string(tid));
  }
  return false;
}

std::vector<Fd> ProcessesMapping(std::string_view memory_name) {
  const std::string name = "/memfd:" + std::string(memory_name);
  std::vector<Fd> found;
  for (const int pid : NumberedEntries("/proc")) {
    // Opened first, so that a number which is reused meanwhile cannot name another process.
    Fd process = OpenProcess(pid);
    if (process && pid != getpid() && Maps(pid, name)) found.push_back(std::move(process));
  }
  return found;
}

std::vector<int> OwnDescriptors(std::string_view target) { return Descriptors("/proc/self", target); }

std::vector<std::string> CommandLine(pid_t pid) {
  std::ifstream file("/proc/" + std::to_string(pid) + "/cmdline");
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

Fd OpenProcess(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

void KillProcess(const Fd& process) { syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0); }

}  // namespace farheap
