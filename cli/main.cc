#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands/command.h"
#include "cli/commands/drain_command.h"
#include "cli/commands/host_command.h"
#include "cli/commands/inspect/bench_command.h"
#include "cli/commands/inspect/doctor_command.h"
#include "cli/commands/inspect/status_command.h"
#include "cli/commands/inspect/survey_command.h"
#include "cli/commands/inspect/top_command.h"
#include "cli/commands/job/attach_command.h"
#include "cli/commands/job/fetch_command.h"
#include "cli/commands/job/resize_command.h"
#include "cli/commands/job/run_command.h"
#include "cli/commands/mount_command.h"
#include "cli/commands/swap_command.h"
#include "client/variables.h"
#include "common/base/log.h"
#include "common/base/version.h"
#include "common/text/text.h"

namespace farheap {
namespace {

struct Command {
  std::string_view name;
  // `args` are the words after the command's name.
  int (*run)(std::span<const std::string> args);
  // Empty for a command that only farheap itself starts, which is neither listed nor suggested.
  std::string_view summary;
};

std::vector<Command> Commands() {
  return {
      {"run", RunCommand, "run a command with part of its memory on servers"},
      {"attach", AttachCommand, "do the same for a process that is running"},
      {"detach", DetachCommand, "bring a job's pages home, and leave its processes running"},
      {"survey", SurveyCommand, "say how much of each process's memory is cold, and page nothing"},
      {"mount", MountCommand, "mount a scratch file system whose data is on servers"},
      // mount(8) passes the first field of a line of /etc/fstab as the command.
      {"farheap", FstabCommand, ""},
      {"swap", SwapCommand, "make a swap device of servers' memory, for shared memory too"},
      {"status", StatusCommand, "show the jobs, mounts and swap devices here, one job, or servers"},
      {"top", TopCommand, "show the same, live"},
      {"resize", ResizeCommand, "change the budget of a running job"},
      {"fetch", FetchCommand, "bring a job's pages home, for a debugger or a core dump"},
      {"host", HostCommand, "run the service through which jobs share this host's RAM"},
      {"drain", DrainCommand, "move every page off a server"},
      {"doctor", DoctorCommand, "check this host and its servers, and say how to fix them"},
      {"bench", BenchCommand, "measure the latency and throughput of paging to servers"},
      {"bench-pattern", BenchPatternCommand, ""},
  };
}

std::string Help() {
  constexpr size_t kNameWidth = 10;
  std::string help =
      "Usage: farheap COMMAND [FLAG]... [ARG]...\n\n"
      "Runs unmodified programs with part of their memory on other machines.\n\nCommands:\n";
  for (const Command& command : Commands()) {
    if (command.summary.empty()) continue;
    help.append("  ").append(command.name).append(kNameWidth - command.name.size(), ' ');
    help.append(command.summary).append("\n");
  }
  return help +
         "\nExamples:\n"
         "  # Try it out on one host\n"
         "  farheap run --local 256M -- sort big.txt\n"
         "  # Check this host and a server, then use the server's memory\n"
         "  farheap doctor --server rdma://donor --key-file key\n"
         "  farheap run --local 4G --server rdma://donor --key-file key -- python3 job.py\n\n"
         "'farheap COMMAND --help' describes one command; 'farheap --version' prints the version.\n";
}

int Dispatch(std::string_view name, std::span<const std::string> args) {
  std::vector<std::string_view> listed = {"--help", "--version"};
  for (const Command& command : Commands()) {
    if (command.name == name) return command.run(args);
    if (!command.summary.empty()) listed.push_back(command.name);
  }
  const std::string_view closest = ClosestName(name, listed);
  const std::string cure = closest.empty() ? "see 'farheap --help'" : "did you mean " + Quoted(closest) + "?";
  return Fail({"unknown command " + Quoted(name) + "; " + cure}, kExitUsage);
}

int Main(std::span<const std::string> args) {
  if (args.empty()) return Fail({"a command is missing; see 'farheap --help'"}, kExitUsage);
  const std::string& first = args[0];
  if (first == "--version" || first == "version") return Print("farheap " + std::string(kVersion) + "\n");
  if (first == "help" && args.size() > 1) return Dispatch(args[1], std::vector<std::string>{"--help"});
  if (first == "--help" || first == "-h" || first == "help") return Print(Help());
  if (first == "run" || first == "attach" || first == "mount" || first == "swap" || first == "farheap") {
    if (const Status checked = CheckVariables(); !checked) return Fail(checked.error(), kExitUsage);
  } else {
    for (const UnknownVariable& variable : FindUnknownVariables()) {
      Log(variable.message);
      // It starts this program many times.
      if (first == "bench") unsetenv(variable.name.c_str());
    }
  }
  return Dispatch(first, args.subspan(1));
}

}  // namespace
}  // namespace farheap

int main(int argc, char** argv) {
  return farheap::Main(std::vector<std::string>(argv + (argc > 0 ? 1 : 0), argv + argc));
}
