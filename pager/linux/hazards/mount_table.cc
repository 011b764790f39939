#include "pager/linux/hazards/mount_table.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include "pager/protocol/kernel_release.h"

namespace farheap {
namespace {

// Of the file systems that have no block device, these pin, or have no direct I/O.
constexpr std::string_view kHarmlessTypes[] = {
    "autofs",    "binder",    "binfmt_misc", "bpf",     "btrfs",    "cgroup",     "cgroup2",
    "configfs",  "cpuset",    "debugfs",     "devpts",  "devtmpfs", "efivarfs",   "erofs",
    "fusectl",   "hugetlbfs", "mqueue",      "nfsd",    "nsfs",     "overlay",    "pidfs",
    "proc",      "pstore",    "ramfs",       "resctrl", "rootfs",   "rpc_pipefs", "securityfs",
    "selinuxfs", "sysfs",     "tmpfs",       "tracefs", "xenfs",    "zfs"};

bool OfFuse(const Mount& mount) {
  const std::string_view type = mount.type;
  return type == "fuse" || type.starts_with("fuse.") || type.starts_with("fuseblk.") || type == "fuseblk" ||
         type == "virtiofs";
}

}  // namespace

MountTable::MountTable(std::vector<Mount> mounts, bool fuse_pins)
    : mounts_(std::move(mounts)),
      fuse_pins_(fuse_pins),
      has_unpinned_(mounts_.empty() ||
                    !std::ranges::all_of(mounts_, [this](const Mount& mount) { return Pins(mount); })),
      has_fuse_(std::ranges::any_of(mounts_, OfFuse)) {}

bool MountTable::Pins(const Mount& mount) const {
  if (OfFuse(mount)) return fuse_pins_;
  return mount.on_block_device || std::ranges::count(kHarmlessTypes, mount.type) != 0;
}

bool MountTable::Pins(uint64_t mount_id) const {
  const auto mount = std::ranges::find(mounts_, mount_id, &Mount::id);
  return mount != mounts_.end() && Pins(*mount);
}

bool MountTable::IsFuse(uint64_t mount_id) const {
  const auto mount = std::ranges::find(mounts_, mount_id, &Mount::id);
  return mount != mounts_.end() && OfFuse(*mount);
}

bool MountTable::PinsAt(std::string_view path) const {
  const Mount* nearest = nullptr;
  for (const Mount& mount : mounts_) {
    const bool above = mount.point == "/" || path == mount.point || path.starts_with(mount.point + '/');
    if (above && (nearest == nullptr || mount.point.size() >= nearest->point.size())) nearest = &mount;
  }
  return nearest != nullptr && Pins(*nearest);
}

MountTables::Namespace::Namespace(const ProcDirectory& process, bool fuse_pins)
    : file_(process.Open("mountinfo", O_RDONLY)), fuse_pins_(fuse_pins) {}

std::shared_ptr<const MountTable> MountTables::Namespace::Current() {
  pollfd change{.fd = file_.get(), .events = POLLPRI};
  if (poll(&change, 1, 0) != 0 || table_ == nullptr)
    table_ = std::make_shared<MountTable>(ReadMounts(file_), fuse_pins_);
  return table_;
}

MountTables::MountTables()
    : fuse_pins_(!KernelIsBefore6(9)), own_id_(ProcDirectory::Self().Namespace("mnt")) {}

std::shared_ptr<MountTables::Namespace> MountTables::Of(const ProcDirectory& process, ino_t id) {
  std::erase_if(namespaces_, [](const auto& entry) { return entry.second.expired(); });
  if (const auto known = namespaces_.find(id); known != namespaces_.end()) return known->second.lock();
  // After chroot, a process's own file leaves out the mounts above its root.
  auto opened =
      std::make_shared<Namespace>(id != 0 && id == own_id_ ? ProcDirectory::Self() : process, fuse_pins_);
  if (id != 0) namespaces_[id] = opened;
  return opened;
}

}  // namespace farheap
