#include "common/os/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <sstream>
#include <tuple>

#include "common/base/less.h"
#include "common/os/fd.h"
#include "common/os/read_file.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {
namespace {

struct CgroupEntry {
  std::string path;
  bool version1 = false;
};

struct CgroupMount {
  std::string shown;  // The group that appears at the mount point.
  std::string point;
};

bool ListsMemory(std::string_view comma_separated) {
  const std::vector<std::string_view> names = Split(comma_separated, ',');
  return std::find(names.begin(), names.end(), "memory") != names.end();
}

// Lines are "ID:CONTROLLERS:PATH". Where both versions are mounted, version 1 has the controller if it says
// so.
std::optional<CgroupEntry> FindMembership(std::string_view table) {
  std::optional<CgroupEntry> found;
  for (std::string_view line : Split(table, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string path(line.substr(line.find(':') + 1));
    if (ListsMemory(controllers)) return CgroupEntry{path, true};
    if (controllers.empty()) found = CgroupEntry{path, false};
  }
  return found;
}

// The mount table spells spaces and backslashes in octal.
std::string Unescape(std::string_view field) {
  std::string plain;
  while (!field.empty()) {
    unsigned code = 0;
    const bool escaped = field.size() >= 4 && field[0] == '\\' &&
                         std::from_chars(&field[1], &field[1] + 3, code, 8).ec == std::errc();
    plain += escaped ? static_cast<char>(code) : field[0];
    field.remove_prefix(escaped ? 4 : 1);
  }
  return plain;
}

// The last mount that shows the group, since a later mount hides an earlier one in the same place.
std::optional<CgroupMount> FindMount(std::string_view table, const CgroupEntry& member) {
  std::optional<CgroupMount> found;
  for (const std::string_view line : Split(table, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 3) continue;
    if (member.version1 ? dash[1] != "cgroup" || !ListsMemory(fields.back()) : dash[1] != "cgroup2") continue;
    const std::string shown = fields[3] == "/" ? "" : Unescape(fields[3]);
    if ((member.path + "/").starts_with(shown + "/")) found = CgroupMount{shown, Unescape(fields[4])};
  }
  return found;
}

}  // namespace

std::vector<MemoryCgroup> MemoryCgroup::OfProcess(const std::string& root, const std::string& pid) {
  const std::optional<CgroupEntry> member = FindMembership(ReadTrimmed(root + "/proc/" + pid + "/cgroup"));
  const Result<std::string> mounts = ReadFile(root + "/proc/self/mountinfo", 64 * kMiB);
  if (!member || !mounts) return {};
  const std::optional<CgroupMount> mount = FindMount(*mounts, *member);
  if (!mount) return {};
  const std::string top = root + mount->point;
  std::vector<MemoryCgroup> groups;
  for (std::string path = member->path.substr(mount->shown.size()); path.size() > 1;
       path.resize(path.rfind('/'))) {
    groups.push_back({top + path, member->version1});
  }
  groups.push_back({top, member->version1});
  return groups;
}

std::vector<MemoryCgroup> MemoryCgroup::At(const std::string& directory) {
  const auto exists = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
  std::vector<MemoryCgroup> groups;
  for (std::string path = directory; path.starts_with('/') && exists(path + "/cgroup.procs");
       path.resize(path.rfind('/')))
    groups.push_back({path, exists(path + "/tasks")});
  return groups;
}

std::string CgroupNameOf(pid_t pid) {
  return FindMembership(ReadTrimmed(Format("/proc/{}/cgroup", pid))).value_or(CgroupEntry()).path;
}

std::optional<uint64_t> MemoryCgroup::Cores() const {
  uint64_t quota = 0;
  uint64_t period = 0;
  std::istringstream(ReadTrimmed(directory_ + "/cpu.max")) >> quota >> period;
  return period == 0 ? std::nullopt : std::optional((quota + period - 1) / period);
}

void LeaveCgroupUnlessShared(pid_t other) {
  const auto group_of = [](const std::string& pid) {
    const std::string table = "\n" + ReadTrimmed("/proc/" + pid + "/cgroup");
    const size_t line = std::min(table.find("\n0::"), table.size());
    return table.substr(line, table.find('\n', line + 1) - line);
  };
  if (group_of("self") == group_of(std::to_string(other))) return;
  const std::optional<CgroupMount> mount =
      FindMount(ReadFile("/proc/self/mountinfo", 64 * kMiB).value_or(""), {"/"});
  if (!mount) return;
  const std::string group = mount->point + "/farheap";
  mkdir(group.c_str(), 0755);
  const Fd members(open((group + "/cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC));
  std::ignore = write(members.get(), "0", 1);
}

uint64_t MemoryCgroup::Id() const {
  struct stat about{};
  stat(directory_.c_str(), &about);
  return about.st_ino;
}

std::optional<uint64_t> MemoryCgroup::Limit() const {
  // Version 1 spells "none" as a huge number, and counts ancestors that a container cannot see.
  constexpr uint64_t kNone = uint64_t{1} << 62U;
  const std::optional<uint64_t> hard = HardLimit();
  const std::optional<uint64_t> other =
      version1_ ? NumberAfter(ReadTrimmed(directory_ + "/memory.stat"), "hierarchical_memory_limit")
                : ReadNumber("memory.high");
  const uint64_t least = std::min(hard.value_or(kNone), other.value_or(kNone));
  if (least >= kNone) return {};
  return least;
}

uint64_t MemoryCgroup::SwappedBytes() const {
  const std::string stat = ReadTrimmed(directory_ + "/memory.stat");
  if (version1_) return NumberAfter(stat, "total_swap").value_or(0);
  return Less(ReadNumber("memory.swap.current").value_or(0), NumberAfter(stat, "swapcached").value_or(0));
}

uint64_t MemoryCgroup::UnreclaimableBytes() const {
  const uint64_t used = ReadNumber(version1_ ? "memory.usage_in_bytes" : "memory.current").value_or(0);
  const std::string stat = ReadTrimmed(directory_ + "/memory.stat");
  const auto count = [&](const std::string& key) {
    return NumberAfter(stat, version1_ ? "total_" + key : key).value_or(0);
  };
  // Dirty cache counts as reclaimable too: the kernel holds its writers back rather than kill.
  const uint64_t caches = count("active_file") + count("inactive_file") + count("slab_reclaimable");
  return used - std::min(used, caches);
}

std::optional<uint64_t> MemoryCgroup::ReadNumber(const char* file) const {
  const Result<uint64_t> number = ParseCount(ReadTrimmed(Format("{}/{}", directory_, file)));
  if (!number) return {};
  return *number;
}

}  // namespace farheap
