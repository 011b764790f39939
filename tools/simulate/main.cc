#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/json.h"
#include "common/text/number.h"
#include "tools/simulate/baselines.h"
#include "tools/simulate/replay.h"
#include "tools/simulate/synthetic.h"

namespace farheap::simulate {
namespace {

constexpr size_t kLeastBudget = 256;
constexpr size_t kSyntheticPages = 16384;

Json Compare(const Trace& trace, uint64_t percent) {
  const size_t budget = std::max<size_t>(trace.PeakPages() * percent / 100, kLeastBudget);
  const Traffic full = Replay(trace, budget, Prefetch::kOn).traffic;
  return Json::Object()
      .Set("budget_pages", budget)
      .Set("fifo", CountMisses(trace, budget, Baseline::kFifo))
      .Set("lru", CountMisses(trace, budget, Baseline::kLru))
      .Set("belady", CountMisses(trace, budget, Baseline::kBelady))
      .Set("policy", Replay(trace, budget, Prefetch::kOff).traffic.misses)
      .Set("with_hits", Replay(trace, budget, Prefetch::kOff, Hits::kSeen).traffic.misses)
      .Set("with_both", Replay(trace, budget, Prefetch::kOn, Hits::kSeen).traffic.misses)
      .Set("with_prefetch", full.misses)
      .Set("prefetched", full.prefetched)
      .Set("prefetched_used", full.prefetched_used)
      .Set("prefetched_runs", full.prefetched_runs)
      .Set("evicted", full.evicted)
      .Set("evicted_runs", full.evicted_runs)
      .Set("written", full.written);
}

int Main(std::span<const std::string> args) {
  SetLogName("simulate");
  Flags flags(
      "simulate", "[--percent N] TRACE",
      "Prints, as JSON, the misses of FIFO, LRU, Belady's optimum and farheap's policy on one trace:\n"
      "a file from tools/simulate/record, or a name from tools/simulate/synthetic.h.");
  uint64_t percent = 25;
  flags.Value("percent", "N", "the budget, as a share of the trace's peak (default 25)",
              ParseInto(percent, [](std::string_view text) { return ParseCount(text, 1, 100); }));
  flags.Positionals(1, 1, "a trace");
  flags.Example("A loop a quarter larger than the budget", "simulate --percent 80 loop");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, 2)) return *exit_status;

  const std::string& name = flags.positionals()[0];
  const bool is_file = name.find('/') != std::string::npos || access(name.c_str(), F_OK) == 0;
  const Result<Trace> trace = is_file ? ReadTrace(name) : Synthesize(name, kSyntheticPages);
  if (!trace) {
    Log(trace.error().message);
    return 1;
  }
  return std::puts(Compare(*trace, percent).text().c_str()) < 0 ? 1 : 0;
}

}  // namespace
}  // namespace farheap::simulate

int main(int argc, char** argv) {
  return farheap::simulate::Main(std::vector<std::string>(argv + 1, argv + argc));
}
