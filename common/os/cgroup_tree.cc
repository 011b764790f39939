#include "common/os/cgroup_tree.h"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "common/os/cgroup.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {
namespace {

namespace fs = std::filesystem;

// Of the tree that has the memory controller.
std::string TopDirectory() {
  const std::vector<MemoryCgroup> groups = MemoryCgroup::OfProcess("");
  return groups.empty() ? "/sys/fs/cgroup" : groups.back().directory();
}

std::string DirectoryOf(const std::string& path) {
  return path.starts_with("/sys/") ? path : TopDirectory() + "/" + path;
}

std::vector<fs::path> GroupsIn(const std::string& directory) {
  std::vector<fs::path> groups;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->is_directory(error)) groups.push_back(entry->path());
  }
  return groups;
}

void AddProcesses(const std::string& directory, std::set<pid_t>& pids) {
  std::ifstream file(directory + "/cgroup.procs");
  pids.insert(std::istream_iterator<pid_t>(file), {});
  for (const fs::path& group : GroupsIn(directory)) AddProcesses(group, pids);
}

// systemd names a group after its unit, and puts it into the groups of its slices.
void AddUnits(const std::string& slice, const std::string& pattern, std::vector<CgroupTree>& units) {
  for (const fs::path& group : GroupsIn(slice)) {
    if (fnmatch(pattern.c_str(), group.filename().c_str(), FNM_NOESCAPE) == 0) {
      if (const Result<CgroupTree> unit = CgroupTree::Find(group)) units.push_back(*unit);
    } else if (group.extension() == ".slice") {
      AddUnits(group, pattern, units);
    }
  }
}

// An alias is a link to the unit's file.
std::string RealUnitName(std::string name) {
  if (!name.ends_with(".service") && !name.ends_with(".scope") && !name.ends_with(".slice"))
    name += ".service";
  for (const char* directory : {"/etc/systemd/system", "/lib/systemd/system"}) {
    std::error_code error;
    const fs::path target = fs::read_symlink(fs::path(directory) / name, error).filename();
    if (target.extension() == ".service" && !target.stem().native().ends_with('@')) return target;
  }
  return name;
}

}  // namespace

Result<CgroupTree> CgroupTree::Find(const std::string& path) {
  std::error_code error;
  const std::string directory = fs::canonical(DirectoryOf(path), error);
  const std::vector<MemoryCgroup> groups = MemoryCgroup::At(directory);
  if (groups.empty())
    return FormatError(ENOENT, "there is no cgroup {}; 'systemd-cgls' lists them", Quoted(path));
  if (groups.size() == 1)
    return FormatError(EINVAL, "the cgroup {} has every process; name one below it", Quoted(path));
  return CgroupTree{directory, directory.substr(groups.back().directory().size())};
}

Result<CgroupTree> CgroupTree::OfUnit(const std::string& unit) {
  const std::vector<CgroupTree> units = OfUnits(unit);
  if (units.empty())
    return FormatError(ENOENT, "no unit {} is running; see 'systemctl status', or give --cgroup",
                       Quoted(unit));
  if (units.size() > 1) return FormatError(EINVAL, "{} names {} units; give one", Quoted(unit), units.size());
  return units[0];
}

std::vector<CgroupTree> CgroupTree::FindAll(const std::string& pattern) {
  glob_t paths{};
  glob(DirectoryOf(pattern).c_str(), GLOB_NOESCAPE | GLOB_ONLYDIR, nullptr, &paths);
  std::vector<CgroupTree> trees;
  for (const char* path : std::span(paths.gl_pathv, paths.gl_pathc)) {
    if (const Result<CgroupTree> tree = Find(path)) trees.push_back(*tree);
  }
  globfree(&paths);
  return trees;
}

std::vector<CgroupTree> CgroupTree::OfUnits(const std::string& pattern) {
  std::vector<CgroupTree> units;
  AddUnits(TopDirectory(), RealUnitName(pattern), units);
  return units;
}

std::set<pid_t> CgroupTree::Processes() const {
  std::set<pid_t> pids;
  AddProcesses(directory, pids);
  pids.erase(0);  // Those outside this PID namespace.
  return pids;
}

std::optional<ProcessStat> CgroupTree::OldestProcess() const {
  std::optional<ProcessStat> oldest;
  for (const pid_t pid : Processes()) {
    const std::optional<ProcessStat> process = ProcessStat::Read(pid);
    if (process && (!oldest || process->started_at < oldest->started_at)) oldest = process;
  }
  return oldest;
}

bool CgroupTree::Overlaps(const std::string& other) const {
  return (name + "/").starts_with(other + "/") || other.starts_with(name + "/");
}

}  // namespace farheap
