// checking_job MIB: fills a heap, says "ready", and rewrites random pages of it, checking every byte first,
// until its standard input ends. Then it checks all once more and prints its longest stall.

#include <poll.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "tests/store/page_pattern.h"

namespace {

using farheap::testing::PagePattern;
using farheap::testing::PageWords;

bool InputEnded() {
  pollfd input{.fd = 0, .events = POLLIN};
  return poll(&input, 1, 0) > 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::vector<PageWords> pages(std::strtoul(argv[1], nullptr, 10) * farheap::kMiB / farheap::kPageSize);
  std::vector<uint64_t> versions(pages.size());
  uint64_t last_version = 0;
  const auto rewrite = [&](size_t page) { pages[page] = PagePattern(versions[page] = ++last_version); };
  const auto right = [&](size_t page) {
    if (pages[page] == PagePattern(versions[page])) return true;
    std::printf("wrong bytes in page %zu\n", page);
    return false;
  };
  for (size_t page = 0; page < pages.size(); ++page) rewrite(page);
  std::puts("ready");
  std::fflush(stdout);

  std::mt19937_64 random(1);
  std::chrono::duration<double> longest_stall{};
  do {
    for (int i = 0; i < 256; ++i) {
      const auto start = std::chrono::steady_clock::now();
      const size_t page = random() % pages.size();
      if (!right(page)) return 1;
      if (i % 2 == 0) rewrite(page);
      longest_stall =
          std::max<std::chrono::duration<double>>(longest_stall, std::chrono::steady_clock::now() - start);
    }
  } while (!InputEnded());
  for (size_t page = 0; page < pages.size(); ++page) {
    if (!right(page)) return 1;
  }
  std::printf("right, longest stall %.3f s\n", longest_stall.count());
}
