#pragma once

// The names and the formats of a process's files in /proc. Those about its mappings are in proc_maps.h.

#include <sys/types.h>

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/units.h"
#include "common/os/fd.h"

namespace farheap {

// From /proc/PID/stat.
struct ProcessStat {
  // Nothing if the process has ended, or is a zombie.
  // With `tid`, it is of that thread alone.
  static std::optional<ProcessStat> Read(pid_t pid, pid_t tid = 0);

  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  char state = 0;
  bool kernel_worker = false;  // A thread that io_uring or vhost has put into the process.
  bool in_exec = false;        // It has its new address space, but the program is not loaded yet.
  uint64_t threads = 0;
  uint64_t started_at = 0;  // In clock ticks. With the pid, it tells processes apart.
  uint64_t cpu_ticks = 0;
  uint64_t mapped_bytes = 0;
  uint64_t resident_pages = 0;
  // Where its first stack began, or 0 if it may not be traced. A fork keeps this, and an exec draws it anew.
  uint64_t stack_start = 0;
  uint64_t environment_bytes = 0;  // Also 0 if it may not be traced.
  int exit_status = 0;             // Of the first thread, if that has exited.

  bool operator==(const ProcessStat&) const = default;
};

// From /proc/PID/statm, in pages.
struct ProcessSize {
  // All zeros if the process has ended.
  static ProcessSize Read(pid_t pid);

  uint64_t mapped = 0;
  uint64_t anonymous = 0;  // And resident.
  uint64_t writable = 0;

  bool operator==(const ProcessSize&) const = default;
};

// From /proc/PID/task/TID/syscall.
struct SystemCallState {
  static SystemCallState Read(pid_t pid, pid_t tid);

  bool known = false;  // False while the thread runs, and if the file cannot be read.
  long number = -1;    // Negative if it waits outside any call. The arguments are then zero.
  std::array<uint64_t, 6> arguments{};

  bool operator==(const SystemCallState&) const = default;
};

// A file whose lines are "Key: value", such as status. Keys are given without the colon.
class ProcFields {
 public:
  explicit ProcFields(std::string text) : text_(std::move(text)) {}

  // Whether the file could not be read.
  bool empty() const { return text_.empty(); }
  // Empty if there is no such line.
  std::string_view Text(std::string_view key) const;
  // The decimal numbers with which the value starts.
  std::vector<uint64_t> Numbers(std::string_view key) const;
  std::optional<uint64_t> Number(std::string_view key) const;
  // Of a hexadecimal value. Zero if there is none.
  uint64_t Mask(std::string_view key) const;
  // Of a value in kB. Zero if there is none.
  uint64_t Bytes(std::string_view key) const;

 private:
  std::string text_;
};

struct OpenDescriptor {
  int number = -1;
  std::string target;  // A path, or a name such as "socket:[7]".
};

// One line of /proc/PID/mountinfo.
struct Mount {
  uint64_t id = 0;
  bool on_block_device = false;
  std::string point;  // With the kernel's escapes for white space.
  std::string type;
  dev_t device = 0;
};

// The files that are registered with an io_uring.
struct RingFiles {
  uint64_t places = 0;
  // Paths, or on older kernels their last parts. Those list an empty place as "<none>", and list nothing
  // while the ring is busy.
  std::vector<std::string> names;
};

// The directory of a process or of a thread. What cannot be read is empty.
class ProcDirectory {
 public:
  static ProcDirectory Self() { return ProcDirectory("/proc/self"); }
  static ProcDirectory Of(pid_t pid);
  static ProcDirectory Of(pid_t pid, pid_t tid);
  // Of a thread that still has the process's memory. The first thread may have exited.
  static ProcDirectory OfLiveThread(pid_t pid);

  std::string Name() const;
  std::string Program() const;
  std::vector<std::string> CommandLine() const;
  // As it was when the program started.
  std::optional<std::string> Variable(std::string_view name) const;
  std::map<uint64_t, uint64_t> AuxiliaryVector() const;
  std::string Cgroups() const;
  // `kind` is "pid", "net" or the like. Zero if it cannot be told.
  ino_t Namespace(std::string_view kind) const;
  // The kernel's function in which the thread sleeps.
  std::string WaitChannel() const;
  // The processes that the thread has started, the oldest first.
  std::vector<pid_t> Children() const;
  // The core on which the thread last ran.
  std::optional<int> Core() const;
  // The processor time that the thread has had.
  std::optional<std::chrono::nanoseconds> RunTime() const;

  ProcFields Status() const;
  // From smaps_rollup, which walks the page tables.
  ProcFields MemoryTotals() const;
  ProcFields MergingStatistics() const;

  Result<std::vector<OpenDescriptor>> Descriptors() const;
  Result<std::string> DescriptorTarget(int number) const;
  ProcFields DescriptorInfo(int number) const;
  // Zero before Linux 6.2.
  size_t DescriptorCount() const;
  // Nothing if the kernel does not say, as newer ones do not while the ring is busy.
  std::optional<RingFiles> FilesOfRing(int number) const;
  // How many sockets of its network namespace receive through kernel TLS now.
  Result<uint64_t> KernelTlsReceivers() const;

  // For files that are not text, such as "mem". Sets errno if it fails.
  Fd Open(std::string_view name, int flags) const;
  std::string Path(std::string_view name) const;

 private:
  explicit ProcDirectory(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

// From the start of an open mountinfo.
std::vector<Mount> ReadMounts(const Fd& file);
// The entries of /proc/crypto.
std::vector<ProcFields> ReadCryptoAlgorithms();
std::vector<pid_t> ListProcesses();
std::vector<pid_t> ListThreads(pid_t pid);

}  // namespace farheap
