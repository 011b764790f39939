#include "filesystem/volume/node.h"

#include <tuple>
#include <utility>

#include "common/base/page.h"

namespace farheap::fs {
namespace {

constexpr uint64_t kBlockBytes = 512;
// What tmpfs reports as a directory's size for each entry.
constexpr uint64_t kEntryBytes = 20;
constexpr time_t kDaySeconds = 86400;

bool Later(timespec a, timespec b) { return std::tie(a.tv_sec, a.tv_nsec) > std::tie(b.tv_sec, b.tv_nsec); }

// `tar -S` takes a file without blocks for one hole, and does not read it. So there is one while the kernel
// may have pages that the daemon has not seen, and for refused pages, whose reading has to fail.
blkcnt_t BlocksOf(const File& file) {
  if (file.pages.used() > 0) return static_cast<blkcnt_t>(file.pages.used() * (kPageSize / kBlockBytes));
  return file.writers > 0 || !file.pages.all_holes() ? 1 : 0;
}

}  // namespace

timespec Now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now;
}

struct stat StatusOf(const Node& node) {
  struct stat status{};
  status.st_ino = node.number;
  status.st_mode = node.mode;
  status.st_nlink = node.links;
  status.st_uid = node.uid;
  status.st_gid = node.gid;
  status.st_atim = node.accessed;
  status.st_mtim = node.modified;
  status.st_ctim = node.changed;
  status.st_blksize = kPageSize;
  if (const File* file = std::get_if<File>(&node.body)) {
    status.st_size = static_cast<off_t>(file->size);
    status.st_blocks = BlocksOf(*file);
  } else if (const dev_t* device = std::get_if<dev_t>(&node.body)) {
    status.st_rdev = *device;
  } else if (node.is_directory()) {
    status.st_size = static_cast<off_t>((node.directory().size() + Directory::kFirstPosition) * kEntryBytes);
  } else {
    status.st_size = static_cast<off_t>(node.target().size());
  }
  return status;
}

void NoteAccess(Node& node) {
  const timespec now = Now();
  const bool current = Later(node.accessed, node.modified) && Later(node.accessed, node.changed);
  if (!current || node.accessed.tv_sec <= now.tv_sec - kDaySeconds) node.accessed = now;
}

bool DropSetId(Node& node, bool by_member) {
  const mode_t bits = (node.mode & S_IXGRP) != 0 || !by_member ? S_ISUID | S_ISGID : S_ISUID;
  return (std::exchange(node.mode, node.mode & ~bits) & bits) != 0;
}

}  // namespace farheap::fs
