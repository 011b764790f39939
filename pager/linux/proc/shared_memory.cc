#include "pager/linux/proc/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/base/less.h"
#include "common/base/page.h"
#include "common/os/proc_maps.h"

namespace farheap {
namespace {

// Listing more would delay each measurement by seconds.
constexpr size_t kMostDescriptors = 4096;
constexpr uint64_t kLeastToAskFor = 4 * kMiB;

// An agent's channel counts as the pager's own memory.
bool IsChannel(std::string_view name) { return name.starts_with("/memfd:farheap-job-"); }

uint64_t BytesOf(const struct stat& file) { return static_cast<uint64_t>(file.st_blocks) * S_BLKSIZE; }

uint64_t SizeOfUnion(std::vector<ByteRange> ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  uint64_t size = 0;
  for (uint64_t end = 0; const ByteRange range : ranges) {
    size += Less(range.end, std::max(end, range.begin));
    end = std::max(end, range.end);
  }
  return size;
}

}  // namespace

const std::set<dev_t>& SharedMemory::DevicesOf(const ProcDirectory& process) {
  const auto [devices, is_new] = devices_.try_emplace(process.Namespace("mnt"));
  if (!is_new) return devices->second;
  // The kernel keeps shared anonymous memory on the same hidden mount as a memfd.
  if (struct stat hidden{}; fstat(Fd(memfd_create("", MFD_CLOEXEC)).get(), &hidden) == 0)
    devices->second.insert(hidden.st_dev);
  for (const Mount& mount : ReadMounts(process.Open("mountinfo", O_RDONLY))) {
    if (mount.type == "tmpfs" || mount.type == "hugetlbfs") devices->second.insert(mount.device);
  }
  return devices->second;
}

void SharedMemory::AddDescriptors(const ProcDirectory& process) {
  if (process.DescriptorCount() > kMostDescriptors) return;
  for (const auto& [number, target] : process.Descriptors().value_or({})) {
    struct stat about{};
    if (!target.starts_with("/memfd:") || IsChannel(target) ||
        stat(process.Path("fd/" + std::to_string(number)).c_str(), &about) != 0)
      continue;
    File& file = files_[{{about.st_dev, about.st_ino}, false}];
    file.resident_bytes = BytesOf(about);
    file.open = true;
  }
}

std::optional<uint64_t> SharedMemory::Measure(pid_t pid, const MapsLine& line) const {
  if (const std::optional<uint64_t> bytes = BytesOfMappedFile(pid, line.addresses)) return bytes;
  if (struct stat about{}; stat(ProcDirectory::Of(pid).Path("root" + line.name).c_str(), &about) == 0 &&
                           FileId{about.st_dev, about.st_ino} == line.file)
    return BytesOf(about);
  return line.addresses.size() >= kLeastToAskFor ? helper_(pid, line.addresses) : std::nullopt;
}

void SharedMemory::Add(pid_t pid) {
  const ProcDirectory process = ProcDirectory::OfLiveThread(pid);
  const std::vector<MapsLine> maps = ReadMaps(pid);
  if (maps.empty()) return void(unreadable_ = std::max(unreadable_, process.Status().Bytes("RssShmem")));
  AddDescriptors(process);
  const std::set<dev_t>& devices = DevicesOf(process);
  bool all_known = true;
  for (const MapsLine& line : maps) {
    // These three may also be of hugetlbfs, which has a hidden mount for each size of page.
    const bool hidden =
        line.permissions.ends_with('s') &&
        (line.name.starts_with("/anon_hugepage") || line.name.starts_with("/memfd:") || KeyOf(line).second);
    if ((!hidden && !devices.contains(line.file.device)) || IsChannel(line.name)) continue;
    const auto [entry, is_new] = files_.try_emplace(KeyOf(line));
    File& file = entry->second;
    if (is_new) file.resident_bytes = Measure(pid, line);
    file.mapped_offsets.push_back({line.offset, line.offset + line.addresses.size()});
    all_known = all_known && file.resident_bytes;
  }
  if (all_known) return;
  for (const MappingUse& use : ReadMappingUses(pid)) {
    const auto found = files_.find(KeyOf(use.line));
    if (found == files_.end()) continue;
    uint64_t& bytes = found->second.in_page_tables;
    bytes = std::max(bytes + Less(use.proportional_bytes, use.anonymous_bytes), use.hugetlb_bytes);
  }
}

uint64_t SharedMemory::Bytes() const {
  uint64_t bytes = 0;
  for (const auto& [key, file] : files_) {
    const uint64_t resident = file.resident_bytes.value_or(file.in_page_tables);
    bytes += file.open ? resident : std::min(resident, SizeOfUnion(file.mapped_offsets));
  }
  // A process that is closed probably maps what the others do.
  return std::max(bytes, unreadable_);
}

}  // namespace farheap
