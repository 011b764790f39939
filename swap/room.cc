#include "swap/room.h"

#include <filesystem>
#include <optional>
#include <sstream>

#include "common/base/less.h"
#include "common/base/page.h"
#include "common/os/cgroup.h"
#include "common/os/read_file.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap::swap {
namespace {

struct SwapUse {
  std::optional<uint64_t> own_bytes;  // Nothing if the device is off.
  uint64_t free_elsewhere = 0;
  bool known = false;
};

SwapUse ReadSwapUse(const std::string& device) {
  SwapUse use;
  const std::string table = ReadTrimmed("/proc/swaps");
  use.known = table.starts_with("Filename");
  for (const std::string_view line : Split(table, '\n')) {
    std::string path;
    std::string type;
    uint64_t size_kib = 0;
    uint64_t used_kib = 0;
    std::istringstream(std::string(line)) >> path >> type >> size_kib >> used_kib;
    // In another mount namespace, the path may start differently.
    if (path.ends_with(device.substr(device.rfind('/')))) {
      use.own_bytes = used_kib * kKiB;
    } else {
      use.free_elsewhere += Less(size_kib, used_kib) * kKiB;
    }
  }
  return use;
}

Status CheckGroupsBelow(const std::string& directory, uint64_t own_bytes, uint64_t free_elsewhere) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::vector<MemoryCgroup> groups = MemoryCgroup::At(entry->path());
    const uint64_t swapped = groups.empty() ? 0 : std::min(groups[0].SwappedBytes(), own_bytes);
    if (swapped == 0) continue;
    const uint64_t room = Less(groups[0].HardLimit().value_or(UINT64_MAX), groups[0].UnreclaimableBytes());
    if (Less(swapped, free_elsewhere) > room) {
      return Error{Format(
          "the cgroup {} has {} in swap, and room for {} under its limit; raise that, or stop its programs",
          entry->path().native(), FormatSize(swapped), FormatSize(room))};
    }
    if (Status below = CheckGroupsBelow(entry->path(), own_bytes, free_elsewhere); !below) return below;
  }
  return {};
}

}  // namespace

bool IsOn(const std::string& device) {
  const SwapUse use = ReadSwapUse(device);
  return !use.known || use.own_bytes.has_value();
}

Status CheckRoomForPagesOf(const std::string& device) {
  const SwapUse use = ReadSwapUse(device);
  const uint64_t own = use.own_bytes.value_or(0);
  const uint64_t room =
      NumberAfter(ReadTrimmed("/proc/meminfo"), "MemAvailable:").value_or(0) * kKiB + use.free_elsewhere;
  if (own > room) {
    return Error{
        Format("it holds {}, and this host has room for {}; stop some programs, or add another swap device",
               FormatSize(own), FormatSize(room))};
  }
  const std::vector<MemoryCgroup> groups = MemoryCgroup::OfProcess("");
  return groups.empty() ? Status() : CheckGroupsBelow(groups.back().directory(), own, use.free_elsewhere);
}

}  // namespace farheap::swap
