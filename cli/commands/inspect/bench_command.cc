#include "cli/commands/inspect/bench_command.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "cli/bench/figures.h"
#include "cli/commands/command.h"
#include "client/store_flags.h"
#include "common/base/page.h"
#include "common/text/flags.h"
#include "common/text/json.h"
#include "common/text/number.h"
#include "common/text/progress.h"
#include "common/text/size.h"
#include "common/text/table.h"

namespace farheap {
namespace {

struct BenchSettings {
  StoreSettings store;
  std::vector<std::string> run_flags;
  std::vector<bench::Pattern> patterns;
  size_t bytes = 64 * kMiB;
  Duration duration = std::chrono::milliseconds(1500);
  bool json = false;
};

struct Measurement {
  std::string_view name;
  bench::Figures figures;
};

void DeclareFlags(Flags& flags, BenchSettings& settings) {
  AddStoreFlags(flags, settings.store);
  flags.Value("size", "SIZE", "the array, a power of two, of which a quarter is local (default 64M)",
              ParseInto(settings.bytes, bench::ParseArraySize));
  flags.List("pattern", "NAME", "measure only this pattern, such as random-read",
             [&settings](std::string_view name) -> Status {
               const Result<bench::Pattern> pattern = bench::FindPattern(name);
               if (!pattern) return pattern.error();
               settings.patterns.push_back(*pattern);
               return {};
             });
  flags.Value("seconds", "SECONDS", "how long each pattern runs (default 1.5)",
              ParseInto(settings.duration, ParseSeconds));
  flags.Switch("json", "print one JSON object", settings.json);
  flags.UseVariables();
  flags.Example("Measure a server", "farheap bench --server rdma://donor --key-file key");
  flags.Example(
      "See what redundancy costs a miss",
      "farheap bench --server rdma://a,rdma://b --key-file key --redundancy copies=2 --pattern random-read");
}

// The flags of the store, as `run` takes them. The patterns pin nothing, so any kernel will do.
std::vector<std::string> RunFlags(const Flags& flags) {
  std::vector<std::string> words = {"--assume-no-pinning"};
  for (const std::string& word : flags.effective()) {
    const std::string name = word.substr(0, word.find('='));
    if (name != "--size" && name != "--pattern" && name != "--seconds" && name != "--json")
      words.push_back(word);
  }
  return words;
}

Result<bench::Figures> MeasureUnderRun(const BenchSettings& settings, const bench::Pattern& pattern) {
  std::string self(PATH_MAX, '\0');
  const ssize_t length = readlink("/proc/self/exe", self.data(), self.size());
  if (length < 0) return SystemError("cannot find the farheap program");
  self.resize(static_cast<size_t>(length));
  std::vector<std::string> command = {self, "run", "--local=" + std::to_string(settings.bytes / 4)};
  command.insert(command.end(), settings.run_flags.begin(), settings.run_flags.end());
  command.insert(command.end(),
                 {"--", self, "bench-pattern", std::string(pattern.name), std::to_string(settings.bytes),
                  FormatFixed(std::chrono::duration<double>(settings.duration).count(), 6)});
  return bench::FiguresFrom(command);
}

Result<std::vector<Measurement>> MeasureAll(const BenchSettings& settings) {
  Progress progress("measuring", Progress::Unit::kCount);
  const auto transport = bench::MeasureTransport(settings.store, settings.bytes / 4 * 3, settings.duration);
  if (!transport) return transport.error();
  std::vector<Measurement> measurements = {{"transport-page", transport->single},
                                           {"transport-run", transport->run}};
  for (size_t done = 0; done < settings.patterns.size(); ++done) {
    progress.Update(done + 1, settings.patterns.size() + 1);
    const bench::Pattern& pattern = settings.patterns[done];
    const Result<bench::Figures> figures = MeasureUnderRun(settings, pattern);
    if (!figures)
      return Error{"cannot measure " + std::string(pattern.name) + ": " + figures.error().message};
    measurements.push_back({pattern.name, *figures});
  }
  return measurements;
}

std::string AsText(const BenchSettings& settings, const std::vector<Measurement>& measurements) {
  Table table("lrrrrrrr");
  table.Add({"", "pages/s", "MiB/s", "waited", "p50 us", "p90 us", "p99 us", "p99.9 us"});
  for (const auto& [name, figures] : measurements) {
    std::vector<std::string> cells = {std::string(name), FormatCount(figures.pages_per_second),
                                      FormatFixed(figures.pages_per_second * kPageSize / kMiB, 0),
                                      FormatFixed(100 * figures.stalled_share, 1) + "%"};
    for (const double microseconds : figures.wait_us) cells.push_back(FormatFixed(microseconds, 1));
    table.Add(std::move(cells));
  }
  const bool is_private = settings.store.uses_private_server();
  return "One thread on " + FormatSize(settings.bytes) + ", with " + FormatSize(settings.bytes / 4) +
         " local" + (is_private ? ", against a private server on this host" : "") + ".\n\n" + table.Text() +
         "\nThe transport measurements read and check 1 and 64 pages at a time, with no paging.\n"
         "'waited' is the share of accesses that found their page absent; the percentiles are of those "
         "waits.\n";
}

std::string AsJson(const BenchSettings& settings, const std::vector<Measurement>& measurements) {
  Json results = Json::Array();
  for (const auto& [name, figures] : measurements) {
    const auto& [p50, p90, p99, p999] = figures.wait_us;
    results.Push(Json::Object()
                     .Set("name", name)
                     .Set("pages_per_second", figures.pages_per_second)
                     .Set("waited_share", figures.stalled_share)
                     .Set("wait_us",
                          Json::Object().Set("p50", p50).Set("p90", p90).Set("p99", p99).Set("p999", p999)));
  }
  Json report = Json::Object();
  report.Set("array_bytes", settings.bytes).Set("budget_bytes", settings.bytes / 4).Set("results", results);
  return report.text() + "\n";
}

}  // namespace

int BenchCommand(std::span<const std::string> args) {
  Flags flags(
      "farheap bench", "[--server URL]... [FLAG]...",
      "Measures the latency of a miss, and throughput, for each access pattern, beside the bare transport.");
  BenchSettings settings;
  DeclareFlags(flags, settings);
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;
  if (settings.patterns.empty()) settings.patterns.assign(bench::kPatterns.begin(), bench::kPatterns.end());
  settings.run_flags = RunFlags(flags);
  settings.store.client_name = "farheap bench";

  const Result<std::vector<Measurement>> measurements = MeasureAll(settings);
  if (!measurements) return Fail(measurements.error());
  return Print(settings.json ? AsJson(settings, *measurements) : AsText(settings, *measurements));
}

int BenchPatternCommand(std::span<const std::string> args) {
  if (args.size() != 3)
    return Fail({"'bench-pattern' is for 'farheap bench' to start; run that"}, kExitUsage);
  const Result<bench::Workload> workload = bench::ParseWorkload(args[0], args[1]);
  if (!workload) return Fail(workload.error(), kExitUsage);
  const Result<Duration> duration = ParseSeconds(args[2]);
  if (!duration) return Fail(duration.error(), kExitUsage);
  const Result<bench::Figures> figures = bench::MeasurePaged(*workload, *duration);
  return figures ? Print(bench::Serialize(*figures)) : Fail(figures.error());
}

}  // namespace farheap
