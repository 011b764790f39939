#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "common/os/proc_files.h"

namespace farheap {

// The mounts that a process sees, and whether their direct I/O pins the pages that it reads into.
class MountTable {
 public:
  // `fuse_pins` says that the kernel is Linux 6.9 or later. An empty table stands for one that is unknown.
  MountTable(std::vector<Mount> mounts, bool fuse_pins);

  // Whether a process could read from a file system that does not pin, or serve a FUSE one.
  bool has_hazards() const { return has_unpinned_ || has_fuse_; }
  bool has_unpinned() const { return has_unpinned_; }

  // Each is false for a mount that is not in the table.
  bool Pins(uint64_t mount_id) const;
  bool PinsAt(std::string_view path) const;
  bool IsFuse(uint64_t mount_id) const;

 private:
  bool Pins(const Mount& mount) const;

  std::vector<Mount> mounts_;
  bool fuse_pins_;
  bool has_unpinned_;
  bool has_fuse_;
};

// Keeps one table for each mount namespace, and reads it again when the kernel reports a change.
class MountTables {
 public:
  class Namespace {
   public:
    Namespace(const ProcDirectory& process, bool fuse_pins);
    std::shared_ptr<const MountTable> Current();

   private:
    Fd file_;
    bool fuse_pins_;
    std::shared_ptr<const MountTable> table_;
  };

  MountTables();

  // `id` is that of the process's mount namespace, or zero if it cannot be told.
  std::shared_ptr<Namespace> Of(const ProcDirectory& process, ino_t id);

 private:
  const bool fuse_pins_;
  const ino_t own_id_;
  std::map<ino_t, std::weak_ptr<Namespace>> namespaces_;
};

}  // namespace farheap
