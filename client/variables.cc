#include "client/variables.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr std::string_view kPrefix = "FARHEAP_";
// One for each flag of `run`, `mount` and `bench`, which a test checks. `run` itself sets those that start
// with `job`.
constexpr std::string_view kKnown[] = {"allow-other",
                                       "assume-no-pinning",
                                       "assume-no-refused-facilities",
                                       "encrypt",
                                       "etcd",
                                       "etcd-cacert",
                                       "etcd-cert",
                                       "etcd-key",
                                       "etcd-password-file",
                                       "etcd-user",
                                       "fetch-before-dump",
                                       "foreground",
                                       "host",
                                       "job",
                                       "job-entry",
                                       "job-program",
                                       "json",
                                       "key-file",
                                       "local",
                                       "log",
                                       "max-stall",
                                       "metrics",
                                       "min",
                                       "mode",
                                       "patience",
                                       "pattern",
                                       "pool",
                                       "preload-only",
                                       "redundancy",
                                       "seconds",
                                       "server",
                                       "size",
                                       "source-address",
                                       "spill-dir",
                                       "stats",
                                       "traffic-class",
                                       "weight"};

bool IsForTests(std::string_view name) { return name.starts_with("TEST_") || name == "DIST"; }

}  // namespace

std::vector<std::string> WarnOfUnknownVariables() {
  std::vector<std::string> unknown;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with(kPrefix)) continue;
    const std::string_view variable = text.substr(0, text.find('='));
    const std::string_view name = variable.substr(kPrefix.size());
    if (IsForTests(name) || std::ranges::count(kKnown, variable, Flags::VariableName) > 0) continue;
    const std::string_view closest = ClosestName(name, kKnown);
    Log(Format("the variable {} is unknown and has no effect; {}", Quoted(variable),
               closest.empty() ? "see 'farheap run --help'"
                               : Format("did you mean {}?", Flags::VariableName(closest))));
    unknown.emplace_back(variable);
  }
  return unknown;
}

}  // namespace farheap
