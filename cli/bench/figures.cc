#include "cli/bench/figures.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/base/format.h"
#include "common/os/fd.h"

namespace farheap::bench {

std::array<double, kPercentiles.size()> Percentiles(std::span<Duration> waits) {
  std::sort(waits.begin(), waits.end());
  std::array<double, kPercentiles.size()> microseconds{};
  for (size_t i = 0; i < kPercentiles.size(); ++i) {
    const auto rank = static_cast<size_t>(kPercentiles[i] / 100 * static_cast<double>(waits.size()));
    microseconds[i] = std::chrono::duration<double, std::micro>(waits[rank]).count();
  }
  return microseconds;
}

// Both ends are the same program, and a pipe passes a write this small in one piece.
std::string Serialize(const Figures& figures) {
  return {reinterpret_cast<const char*>(&figures), sizeof figures};
}

Result<Figures> FiguresFrom(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const Fd from_child(ends[0]);
  Fd to_parent(ends[1]);
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, the child's status would be lost.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, to_parent.get(), STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return SystemError("cannot start " + command[0], failure);
  to_parent.Reset();

  Figures figures;
  const bool whole = read(from_child.get(), &figures, sizeof figures) == sizeof figures;
  int status = 0;
  if (waitpid(child, &status, 0) != child) return SystemError("cannot wait for its job");
  if (WIFSIGNALED(status)) return Error{Format("its job was ended by signal {}", WTERMSIG(status))};
  if (status != 0 || !whole) return Error{"its job failed; see the line above"};
  return figures;
}

}  // namespace farheap::bench
