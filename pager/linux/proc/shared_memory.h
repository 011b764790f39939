#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"

namespace farheap {

// Adds up the shared memory that some processes have: shared anonymous mappings, System V segments, memfds,
// and the files of tmpfs and hugetlbfs that they map. Each page counts once.
//
// A page stays in RAM when the process that touched it has ended, and then no page table shows it. So this
// asks for the size of each file, and goes by the page tables only where it may not.
class SharedMemory {
 public:
  // BytesOfMappedFile, by somebody who has the privilege.
  using Helper = std::function<std::optional<uint64_t>(pid_t, ByteRange mapping)>;

  explicit SharedMemory(Helper helper) : helper_(std::move(helper)) {}

  void Add(pid_t pid);
  uint64_t Bytes() const;

 private:
  struct File {
    std::optional<uint64_t> resident_bytes;
    bool open = false;
    std::vector<ByteRange> mapped_offsets;
    uint64_t in_page_tables = 0;
  };
  // System V segments have numbers of their own, so those are told apart.
  using Key = std::pair<FileId, bool>;

  static Key KeyOf(const MapsLine& line) { return {line.file, line.name.starts_with("/SYSV")}; }
  const std::set<dev_t>& DevicesOf(const ProcDirectory& process);
  void AddDescriptors(const ProcDirectory& process);
  std::optional<uint64_t> Measure(pid_t pid, const MapsLine& line) const;

  const Helper helper_;
  std::map<ino_t, std::set<dev_t>> devices_;  // The file systems in RAM of each mount namespace.
  std::map<Key, File> files_;
  uint64_t unreadable_ = 0;  // The most that any process has which is closed to this one.
};

}  // namespace farheap
