#include "common/os/run_program.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/units.h"
#include "common/os/fd.h"

namespace farheap {

Result<EndedProgram> RunProgram(std::vector<std::string> words, ProgramOptions options) {
  const Fd output(memfd_create("output", MFD_CLOEXEC));
  if (!output) return SystemError("cannot start " + words[0]);
  posix_spawn_file_actions_t actions{};
  if (options.captured) posix_spawn_file_actions_adddup2(&actions, output.get(), *options.captured);
  posix_spawnattr_t attributes{};  // Its set of blocked signals is empty.
  if (options.unblock_signals) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("cannot start " + words[0], error);

  EndedProgram ended{.output = std::string(kKiB, '\0')};
  if (waitpid(child, &ended.wait_status, 0) != child) return SystemError("cannot wait for " + words[0]);
  const ssize_t size = pread(output.get(), ended.output.data(), ended.output.size(), 0);
  ended.output.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));
  return ended;
}

}  // namespace farheap
