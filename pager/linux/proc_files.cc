#include "pager/linux/proc_files.h"

#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <fstream>

#include "common/base/format.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {

std::optional<ProcessStat> ProcessStat::Read(pid_t pid, pid_t tid) {
  const std::string line =
      ReadTrimmed(tid == 0 ? Format("/proc/{}/stat", pid) : Format("/proc/{}/task/{}/stat", pid, tid));
  const size_t open = line.find('(');
  const size_t close = line.rfind(") ");
  if (close == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> fields = Split(std::string_view{line}.substr(close + 2), ' ');
  // As proc(5) numbers them.
  const auto field = [&](size_t number) { return std::strtoull(fields.at(number - 3).data(), nullptr, 10); };
  ProcessStat stat{.pid = pid,
                   .parent = static_cast<pid_t>(field(4)),
                   .name = line.substr(open + 1, close - open - 1),
                   .state = fields[0][0],
                   .threads = field(20),
                   .started_at = field(22),
                   .cpu_ticks = field(14) + field(15),
                   .resident_pages = field(24),
                   .exit_status = static_cast<int>(field(52))};
  if ((stat.state == 'Z' || stat.state == 'X') && stat.threads <= 1) return std::nullopt;
  return stat;
}

std::vector<MapsLine> ReadMaps(pid_t pid) {
  std::vector<MapsLine> lines;
  std::ifstream maps(LiveThreadDirectory(pid) + "/maps");
  for (std::string text; std::getline(maps, text);) {
    MapsLine line;
    char permissions[5] = {};
    int name_at = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
    if (std::sscanf(text.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &line.addresses.begin,
                    &line.addresses.end, permissions, &line.offset, &name_at) != 4)
      return {};
    line.permissions = permissions;
    line.name = text.substr(static_cast<size_t>(name_at));
    lines.push_back(std::move(line));
  }
  return lines;
}

std::string LiveThreadDirectory(pid_t pid) {
  const auto has_memory = [](const std::string& thread) {
    return !ReadTrimmed(thread + "/statm").starts_with("0 ");
  };
  std::string process = Format("/proc/{}", pid);
  if (has_memory(process)) return process;
  for (const pid_t tid : ListIds(process + "/task")) {
    if (std::string thread = Format("{}/task/{}", process, tid); has_memory(thread)) return thread;
  }
  return process;
}

std::vector<pid_t> ListIds(const std::string& directory) {
  std::vector<pid_t> ids;
  for (const std::string& name : ListDirectory(directory).value_or({})) {
    char* end = nullptr;
    const long id = std::strtol(name.c_str(), &end, 10);
    if (*end == '\0') ids.push_back(static_cast<pid_t>(id));
  }
  return ids;
}

}  // namespace farheap
