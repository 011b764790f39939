// fork_cost MIB WORKERS: fills a heap and forks workers that stay. Prints the milliseconds that the first
// fork and the median one took, and then waits for the end of its input, as the workers do.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::vector<uint64_t> heap(std::stoul(argv[1]) << 17U);
  std::iota(heap.begin(), heap.end(), 1);
  std::vector<double> times(std::stoul(argv[2]));
  const auto await_end = [] {
    char byte = 0;
    return read(STDIN_FILENO, &byte, 1) == 0 ? 0 : 1;
  };
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    const pid_t child = fork();
    if (child < 0) return 1;
    if (child == 0) _exit(await_end());
    time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  const double first = times.at(0);
  std::ranges::sort(times);
  std::printf("%.1f %.1f\n", first, times[times.size() / 2]);
  std::fflush(stdout);
  await_end();
  while (wait(nullptr) > 0) {
  }
  return heap.back() == heap.size() ? 0 : 1;
}
