#include "cli/commands/job/run_command.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <memory>

#include "cli/commands/command.h"
#include "cli/commands/job/executable.h"
#include "cli/commands/job/start_pager.h"
#include "common/arch/machine.h"
#include "common/base/log.h"
#include "common/os/log_file.h"
#include "common/text/text.h"
#include "pager/daemon/settings.h"
#include "pager/protocol/launch.h"

namespace farheap {
namespace {

constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

Result<std::string> FindPreload(const std::string& self) {
  const std::string prefix = self.substr(0, self.rfind('/')) + "/../lib/";
  for (const std::string& directory : {prefix, prefix + kMultiarchName + "/"}) {
    std::string path = RealPath(directory + std::string(kPreloadName));
    if (!path.empty() && !RealPath(directory + "libfarheap_glibc.so").empty()) return path;
  }
  return Error{"cannot find " + prefix + std::string(kPreloadName) +
               " or the libfarheap_glibc.so beside it; install farheap again"};
}

// Puts the preload first, in place of any other copy of it. The loader splits the list at spaces and
// colons, so a directory whose name has a space goes into the search path instead.
Status SetPreload(const std::string& path) {
  if (path.find_first_of(":;") != std::string::npos) {
    return Error{"the loader cannot preload " + path +
                 " because of its ':' or ';'; install farheap elsewhere"};
  }
  const auto prepend = [](const char* name, std::string list) {
    const char* old = std::getenv(name);
    for (const std::string_view entry : Split(old != nullptr ? old : "", ':')) {
      if (!entry.ends_with(kPreloadName)) list.append(":").append(entry);
    }
    setenv(name, list.c_str(), 1);
  };
  const bool spaced = path.find(' ') != std::string::npos;
  if (spaced) prepend("LD_LIBRARY_PATH", path.substr(0, path.rfind('/')));
  prepend("LD_PRELOAD", spaced ? std::string(kPreloadName) : path);
  return {};
}

// Sends this process's own last words to --log too, if that can be opened.
int Refuse(const JobSettings& settings, const Error& error, int status) {
  if (const Result<Fd> log = OpenLogFile(settings.log_file)) dup2(log->get(), STDERR_FILENO);
  return Fail(error, status);
}

int CannotRun(const JobSettings& settings, const std::string& name, int code) {
  const bool missing = code == ENOENT;
  const Error error =
      SystemError("cannot run " + Quoted(name), code,
                  missing ? "check its name and PATH" : "check that it is an executable file");
  return Refuse(settings, error, missing ? kNotFound : kCannotRun);
}

}  // namespace

int RunCommand(std::span<const std::string> args) {
  JobSettings settings;
  Flags flags(
      "farheap run", "(--local SIZE | --pool NAME) [--server URL]... [FLAG]... -- COMMAND [ARG]...",
      "Runs a command with at most SIZE of its memory, and its descendants', on this host.\n"
      "With no server named, it starts a private one, which is for trying farheap out and saves no RAM.");
  AddJobFlags(flags, settings);
  flags.UseVariables();
  flags.TrailingCommand();
  flags.Example("Try it out on one host", "farheap run --local 256M --stats stats.json -- sort big.txt");
  flags.Example("Survive the loss of a server",
                "farheap run --local 4G --server rdma://a,rdma://b,rdma://c --redundancy copies=2 --key-file "
                "key -- ./job");
  if (const std::optional<int> status = flags.ParseOrExplain(args, kExitUsage)) return *status;
  const Result<std::vector<std::string>> job_flags = CheckJobFlags(flags, settings);
  if (!job_flags) return Fail(job_flags.error(), kExitUsage);
  const std::vector<std::string>& command = flags.positionals();

  const Result<std::string> program = FindExecutable(command[0]);
  if (!program) return CannotRun(settings, command[0], program.error().code);
  const Result<WayIn> way = ChooseWayIn(*program);
  if (!way) return Refuse(settings, way.error(), kExitUsage);
  const Result<std::string> self = FindSelf();
  const Result<std::string> preload = self ? FindPreload(*self) : self;
  const Status preloaded = preload ? SetPreload(*preload) : preload.error();
  const Result<std::string> job = preloaded ? StartPager(*job_flags, getpid(), command[0],
                                                         *way == WayIn::kPreload ? nullptr : kStaticCommand)
                                            : preloaded.error();
  if (!job) return Refuse(settings, job.error(), kExitUsage);
  setenv(kJobVariable, job->c_str(), 1);
  // Yama lets only ancestors trace a process, and the pager is none. The call fails on a kernel without Yama.
  if (*way != WayIn::kPreload) prctl(PR_SET_PTRACER, JobFacts::Parse(*job).pager);

  std::vector<char*> argv = Pointers<char>(command);
  argv.push_back(nullptr);
  execvp(program->c_str(), argv.data());
  return CannotRun(settings, command[0], errno);
}

}  // namespace farheap
