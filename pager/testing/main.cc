// Fuzzes the pager's core on the fake kernel. See docs/internals/fuzzer.md.

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/number.h"
#include "common/text/text.h"
#include "pager/testing/world.h"

namespace farheap::testing {
namespace {

constexpr uint64_t kStepsOfASeed = 20'000;
constexpr uint64_t kMostExtraSteps = 10'000'000;

uint64_t seed = 1;
std::string_view mode_name;

struct Options {
  uint64_t steps = 1'000'000;
  const Mode* mode = nullptr;
  std::vector<Call> calls;
  bool reach_all = false;
};

Result<uint64_t> ParseSeed(std::string_view text) {
  return text == "new" ? Result<uint64_t>(std::random_device()()) : ParseCount(text);
}

Result<const Mode*> ParseMode(std::string_view text) {
  if (text == kDebuggedMode.name) return &kDebuggedMode;
  const auto* mode = std::ranges::find(kModes, text, &Mode::name);
  if (mode == kModes.end()) return Error{Format("no mode is called '{}'", text)};
  return mode;
}

Result<std::vector<Call>> ParseCalls(std::string_view text) {
  std::vector<Call> calls;
  for (const std::string_view name : Split(text, ',')) {
    const auto* found = std::ranges::find(kCallNames, name);
    if (found == kCallNames.end()) return Error{Format("no call is called '{}'", name)};
    calls.push_back(static_cast<Call>(found - kCallNames.begin()));
  }
  return calls;
}

int Fuzz(const Options& options) {
  std::puts(Format("from seed {}", seed).c_str());
  std::fflush(stdout);
  std::map<std::string, uint64_t> reached;
  uint64_t done = 0;
  const auto reached_all = [&] {
    return std::ranges::all_of(reached, [](const auto& one) { return one.second > 0; });
  };
  for (; done < options.steps ||
         (options.reach_all && !reached_all() && done < options.steps + kMostExtraSteps);
       ++seed) {
    // Some branches are very rare unless the pager cannot hold callers.
    const bool debugged = done >= options.steps && seed % 4 == 0;
    const Mode& mode = options.mode != nullptr ? *options.mode
                       : debugged              ? kDebuggedMode
                                               : kModes.at(seed % kModes.size());
    mode_name = mode.name;
    const auto world = std::make_unique<World>(seed, mode, options.calls);
    done += world->Run(kStepsOfASeed);
    reached[Format("a page leaves in mode {}", mode.name)] += world->job.statistics.pages_evicted;
    reached[Format("a page comes back in mode {}", mode.name)] += world->job.statistics.pages_fetched;
    for (size_t i = 0; i < kRareBranchNames.size(); ++i)
      reached[kRareBranchNames.at(i)] += world->job.engine.rare_branches().at(i);
    for (size_t i = 0; i < kSituationNames.size(); ++i)
      reached[kSituationNames.at(i)] += world->scheduler.reached().at(i);
  }
  std::puts(Format("{} steps, up to seed {}", done, seed - 1).c_str());
  for (const auto& [what, times] : reached) std::puts(Format("{:>10}  {}", times, what).c_str());
  if (!options.reach_all || reached_all()) return 0;
  Log("the run did not reach everything; see the counts of 0 above");
  return 1;
}

int Main(std::span<const std::string> args) {
  SetLogName("fuzzer");
  Options options;
  Flags flags("fuzzer", "[FLAGS]", "Runs one random job for each seed, from the first on.");
  const auto count = [](std::string_view text) { return ParseCount(text); };
  flags.Value("seed", "N", "the first seed, or 'new' for a random one (default 1)",
              ParseInto(seed, ParseSeed));
  flags.Value("steps", "N", "start no more seeds after this many steps (default 1000000)",
              ParseInto(options.steps, count));
  flags.Value("mode", "NAME", "run every seed in this mode, such as static",
              ParseInto(options.mode, ParseMode));
  flags.Value("calls", "NAMES", "make only these calls, such as fork,discard",
              ParseInto(options.calls, ParseCalls));
  flags.Switch("reach-all", "go on until every mode, situation and rare branch is reached, or else fail",
               options.reach_all);
  if (const std::optional<int> status = flags.ParseOrExplain(args, 2)) return *status;
  SetCheckHandler([](std::string_view message) {
    Log(Format("{}; replay it with --seed {} --mode {} --steps 1", message, seed, mode_name));
  });
  return Fuzz(options);
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) {
  return farheap::testing::Main(std::vector<std::string>(argv + 1, argv + argc));
}
