#include "common/os/proc_maps.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <fstream>

#include "common/base/format.h"
#include "common/os/proc_files.h"

namespace farheap {
namespace {

std::optional<MapsLine> ParseMapsLine(const std::string& text) {
  MapsLine line;
  char permissions[5] = {};
  unsigned major = 0;
  unsigned minor = 0;
  int name_at = 0;
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
  if (std::sscanf(text.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                  &line.addresses.begin, &line.addresses.end, permissions, &line.offset, &major, &minor,
                  &line.file.inode, &name_at) != 7)
    return std::nullopt;
  line.permissions = permissions;
  line.file.device = makedev(major, minor);
  line.name = text.substr(static_cast<size_t>(name_at));
  return line;
}

}  // namespace

std::vector<MapsLine> ReadMaps(pid_t pid) {
  std::vector<MapsLine> lines;
  std::ifstream maps(ProcDirectory::OfLiveThread(pid).Path("maps"));
  for (std::string text; std::getline(maps, text);) {
    std::optional<MapsLine> line = ParseMapsLine(text);
    if (!line) return {};
    lines.push_back(std::move(*line));
  }
  return lines;
}

std::vector<MappingUse> ReadMappingUses(pid_t pid) {
  constexpr std::pair<std::string_view, uint64_t MappingUse::*> kFields[] = {
      {"Rss", &MappingUse::resident_bytes},           {"Anonymous", &MappingUse::anonymous_bytes},
      {"Pss", &MappingUse::proportional_bytes},       {"Private_Hugetlb", &MappingUse::hugetlb_bytes},
      {"Shared_Hugetlb", &MappingUse::hugetlb_bytes}, {"AnonHugePages", &MappingUse::huge_bytes},
      {"Referenced", &MappingUse::used_bytes}};
  std::vector<MappingUse> mappings;
  std::ifstream smaps(ProcDirectory::OfLiveThread(pid).Path("smaps"));
  for (std::string text; std::getline(smaps, text);) {
    if (std::optional<MapsLine> line = ParseMapsLine(text)) {
      mappings.push_back({std::move(*line)});
    } else if (!mappings.empty()) {
      const ProcFields field(text);
      for (const auto& [key, bytes] : kFields) mappings.back().*bytes += field.Bytes(key);
    }
  }
  return mappings;
}

std::optional<uint64_t> BytesOfMappedFile(pid_t pid, ByteRange mapping) {
  const std::string link =
      ProcDirectory::Of(pid).Path(Format("map_files/{:x}-{:x}", mapping.begin, mapping.end));
  struct statx about{};
  // The file may be one whose server does not answer.
  if (statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_BLOCKS, &about) != 0) return std::nullopt;
  return about.stx_blocks * S_BLKSIZE;
}

Status ClearAccessedBits(pid_t pid) {
  const Fd file = ProcDirectory::OfLiveThread(pid).Open("clear_refs", O_WRONLY);
  if (!file || write(file.get(), "1", 1) != 1) return SystemError(Format("cannot watch process {}", pid));
  return {};
}

std::optional<ByteRange> FindMappingFrom(pid_t pid, uint64_t address) {
  // PROCMAP_QUERY, from Linux 6.11.
  struct Query {
    uint64_t size, flags, address;
    ByteRange found;
    uint64_t rest[8];
  };
  constexpr uint64_t kCoveringOrNext = 0x10;
  Query query{sizeof query, kCoveringOrNext, address};
  const Fd file = ProcDirectory::OfLiveThread(pid).Open("maps", O_RDONLY);
  if (!file) return std::nullopt;
  if (ioctl(file.get(), _IOWR('f', 17, Query), &query) == 0 || errno == ENOENT) return query.found;
  const std::vector<MapsLine> maps = ReadMaps(pid);
  if (maps.empty()) return std::nullopt;
  const auto line =
      std::ranges::find_if(maps, [&](const MapsLine& one) { return one.addresses.end > address; });
  return line != maps.end() ? line->addresses : ByteRange();
}

std::optional<std::string> MappingFlags(pid_t pid, uint64_t address) {
  constexpr std::string_view kKey = "VmFlags:";
  std::ifstream smaps(ProcDirectory::OfLiveThread(pid).Path("smaps"));
  ByteRange mapping;
  for (std::string text; std::getline(smaps, text) && mapping.begin <= address;) {
    if (text.starts_with(kKey) && mapping.Contains(address)) return text.substr(kKey.size());
    ByteRange next;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
    if (std::sscanf(text.c_str(), "%" SCNx64 "-%" SCNx64, &next.begin, &next.end) == 2) mapping = next;
  }
  return std::nullopt;
}

}  // namespace farheap
