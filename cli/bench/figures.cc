#include "cli/bench/figures.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/base/format.h"
#include "common/os/run_program.h"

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

// Both ends are the same program, so the bytes of the struct will do.
std::string Serialize(const Figures& figures) {
  return {reinterpret_cast<const char*>(&figures), sizeof figures};
}

Result<Figures> FiguresFrom(std::vector<std::string> command) {
  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, the child's status would be lost.
  const Result<EndedProgram> job = RunProgram(std::move(command), {.captured = STDOUT_FILENO});
  if (!job) return job.error();
  if (WIFSIGNALED(job->wait_status))
    return Error{Format("its job was ended by signal {}", WTERMSIG(job->wait_status))};
  Figures figures;
  if (job->wait_status != 0 || job->output.size() != sizeof figures)
    return Error{"its job failed; see the line above"};
  std::memcpy(&figures, job->output.data(), sizeof figures);
  return figures;
}

}  // namespace farheap::bench
