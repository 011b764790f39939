#pragma once

// What /proc shows of a process's mappings.

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/range.h"
#include "common/base/result.h"

namespace farheap {

struct FileId {
  dev_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;
};

// One line of /proc/PID/maps.
struct MapsLine {
  ByteRange addresses;
  std::string permissions;  // Such as "rw-p".
  uint64_t offset = 0;
  std::string name;
  FileId file;
};

// One entry of /proc/PID/smaps.
struct MappingUse {
  MapsLine line;
  uint64_t resident_bytes = 0;
  uint64_t anonymous_bytes = 0;
  uint64_t proportional_bytes = 0;  // Each page is divided among the mappings that have it.
  uint64_t hugetlb_bytes = 0;       // The other figures leave these out.
  uint64_t huge_bytes = 0;
  uint64_t used_bytes = 0;  // Since ClearAccessedBits.
};

// Empty if they cannot be read.
std::vector<MapsLine> ReadMaps(pid_t pid);
// The same, and it walks the page tables.
std::vector<MappingUse> ReadMappingUses(pid_t pid);
// The memory or disk that the file of a mapping takes. It needs CAP_SYS_ADMIN.
std::optional<uint64_t> BytesOfMappedFile(pid_t pid, ByteRange mapping);
// The process's mapping calls wait meanwhile, for about 15 ms for each resident GiB.
Status ClearAccessedBits(pid_t pid);
// The mapping that has this address, or else the next one. Empty if there is none, and nothing if the
// mappings cannot be read.
std::optional<ByteRange> FindMappingFrom(pid_t pid, uint64_t address);
// The VmFlags of the mapping that has this address, such as " rd wr". It walks the page tables below it.
std::optional<std::string> MappingFlags(pid_t pid, uint64_t address);

}  // namespace farheap
