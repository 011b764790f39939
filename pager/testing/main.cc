// Fuzzes the pager's core on the fake kernel. See docs/internals/fuzzer.md.

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/number.h"
#include "pager/testing/world.h"

namespace farheap::testing {
namespace {

constexpr uint64_t kStepsOfASeed = 20'000;

uint64_t seed = 1;

int Main(std::span<const std::string> args) {
  SetLogName("fuzzer");
  uint64_t steps = 1'000'000;
  Flags flags("fuzzer", "[--seed N] [--steps N]", "Runs one random job for each seed, from the first on.");
  const auto count = [](std::string_view text) { return ParseCount(text); };
  flags.Value("seed", "N", "the first seed (default 1)", ParseInto(seed, count));
  flags.Value("steps", "N", "start no more seeds after this many steps (default 1000000)",
              ParseInto(steps, count));
  if (const std::optional<int> status = flags.ParseOrExplain(args, 2)) return *status;
  SetCheckHandler(
      [](std::string_view message) { Log(Format("{}; replay it with --seed {} --steps 1", message, seed)); });

  JobCounts total{};
  uint64_t done = 0;
  for (; done < steps; ++seed) {
    const auto world = std::make_unique<World>(seed);
    done += world->Run(kStepsOfASeed);
    total.pages_evicted += world->job.statistics.pages_evicted;
    total.pages_fetched += world->job.statistics.pages_fetched;
  }
  std::puts(Format("{} steps, up to seed {}: {} pages evicted, {} fetched", done, seed - 1,
                   total.pages_evicted, total.pages_fetched)
                .c_str());
  return total.pages_evicted > 0 && total.pages_fetched > 0 ? 0 : 1;
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) {
  return farheap::testing::Main(std::vector<std::string>(argv + 1, argv + argc));
}
