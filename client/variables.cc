#include "client/variables.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr std::string_view kPrefix = "FARHEAP_";
// One for each flag of `run`, `mount`, `swap` and `bench`, which a test checks. `run` itself sets those that
// start with `job`.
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
                                       "misses-only",
                                       "mode",
                                       "no-encrypt",
                                       "patience",
                                       "pattern",
                                       "pool",
                                       "preload-only",
                                       "priority",
                                       "redundancy",
                                       "seconds",
                                       "server",
                                       "size",
                                       "socket",
                                       "source-address",
                                       "spill-dir",
                                       "stats",
                                       "traffic-class",
                                       "weight"};

// Other words for a flag, by how they start.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"budget", "local"},       {"copies", "redundancy"}, {"crypt", "encrypt"},    {"donor", "server"},
    {"erasure", "redundancy"}, {"key", "key-file"},      {"memory", "local"},     {"parity", "redundancy"},
    {"replica", "redundancy"}, {"spill", "spill-dir"},   {"timeout", "patience"}, {"url", "server"}};

bool IsForTests(std::string_view name) { return name.starts_with("TEST_") || name == "DIST"; }

// Kubernetes sets such variables in each pod, for every service whose name starts with farheap.
bool NamesService(std::string_view name) {
  return std::ranges::any_of(
             std::array{"SERVICE_HOST", "SERVICE_PORT", "PORT_"},
             [&](std::string_view part) { return name.find(part) != std::string_view::npos; }) ||
         name == "PORT" || name.ends_with("_PORT");
}

// Empty if the name is not like any flag's.
std::string_view ProbablyMeant(std::string_view name) {
  std::string flag = Lowercase(name);
  std::ranges::replace(flag, '_', '-');
  if (const std::string_view closest = ClosestName(flag, kKnown);
      !closest.empty() && (flag.size() > 3 || closest.starts_with(flag)))
    return closest;
  std::string_view longest;
  for (const std::string_view known : kKnown) {
    if (flag.starts_with(known) && known.size() > longest.size() && known.size() > 4) longest = known;
  }
  for (const auto& [word, known] : kSynonyms) {
    if (longest.empty() && flag.starts_with(word)) longest = known;
  }
  return longest;
}

}  // namespace

std::vector<UnknownVariable> FindUnknownVariables() {
  std::vector<UnknownVariable> unknown;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with(kPrefix)) continue;
    const std::string_view variable = text.substr(0, text.find('='));
    const std::string_view name = variable.substr(kPrefix.size());
    if (IsForTests(name) || NamesService(name) ||
        std::ranges::count(kKnown, variable, Flags::VariableName) > 0)
      continue;
    const std::string_view meant = ProbablyMeant(name);
    const std::string cure =
        meant.empty() ? "see 'farheap run --help'" : Format("did you mean {}?", Flags::VariableName(meant));
    unknown.push_back(
        {std::string(variable), Format("the variable {} is unknown; {}", Quoted(variable), cure),
         !meant.empty() && !Trim(text.substr(std::min(variable.size() + 1, text.size()))).empty()});
  }
  return unknown;
}

Status CheckVariables() {
  for (const UnknownVariable& variable : FindUnknownVariables()) {
    if (variable.misspelt) return Error{variable.message, EINVAL};
    Log(variable.message);
  }
  return {};
}

}  // namespace farheap
