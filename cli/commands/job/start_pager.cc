#include "cli/commands/job/start_pager.h"

#include <unistd.h>

#include <climits>
#include <memory>

#include "common/base/format.h"
#include "pager/protocol/launch.h"

namespace farheap {

std::string RealPath(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) != nullptr ? resolved : "";
}

Result<std::string> FindSelf() {
  std::string self = RealPath("/proc/self/exe");
  if (self.empty()) return Error{"cannot find farheap's own files: /proc is missing; mount it"};
  return self;
}

Result<std::string> StartPager(std::span<const std::string> flags, pid_t command, const std::string& program,
                               const char* entry) {
  const Result<std::string> self = FindSelf();
  if (!self) return self.error();
  std::vector<std::string> variables = {
      Format("{}={}", kProgramVariable, program.substr(program.rfind('/') + 1))};
  if (entry != nullptr) variables.push_back(Format("{}={}", kEntryVariable, entry));
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (!text.starts_with("FARHEAP_") && !text.starts_with("LD_PRELOAD=")) variables.emplace_back(text);
  }
  std::vector<char*> environment = Pointers<char>(variables);
  environment.push_back(nullptr);
  const std::string pager = self->substr(0, self->rfind('/')) + "/../" + kPagerProgram;
  const auto report = std::make_unique<LaunchReport>();
  if (!LaunchPager(pager.c_str(), command, Pointers<const char>(flags), environment.data(), *report))
    return Error{std::string(report->view())};
  return std::string(report->view());
}

}  // namespace farheap
