#include "host/service/settings.h"

#include <grp.h>
#include <sys/un.h>

#include "common/base/format.h"
#include "common/net/metrics_endpoint.h"
#include "common/os/memory_limit.h"
#include "common/os/read_file.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {
namespace {

Status AddPool(HostSettings& settings, std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    return Error{Quoted(text) + " has no size; write it like work=8G", EINVAL};
  const std::string_view name = Trim(text.substr(0, equals));
  if (Status valid = CheckPoolName(name); !valid) return valid;
  const Result<BudgetSetting> size = ParseBudget(text.substr(equals + 1));
  if (!size) return size.error();
  if (size->kind == BudgetSetting::Kind::kAuto)
    return Error{"a pool's size cannot be auto; give a size or a percentage", EINVAL};
  // A percentage is of the host's RAM, whatever the service's own limit.
  const Result<uint64_t> bytes = MemoryLimit("", 1).Resolve(*size);
  if (!bytes) return bytes.error();
  if (*bytes > uint64_t{1} << 48U) return Error{"a pool can have 256T at most; give less", EINVAL};
  if (!settings.pools.emplace(name, RoundDownToPage(*bytes)).second)
    return Error{Format("there are two pools called {}; rename one", Quoted(name)), EINVAL};
  return {};
}

std::string_view Unquoted(std::string_view value) {
  const bool quoted = value.size() >= 2 && (value[0] == '"' || value[0] == '\'') &&
                      value.find(value[0], 1) == value.size() - 1;
  return quoted ? value.substr(1, value.size() - 2) : value;
}

}  // namespace

void AddHostFlags(Flags& flags, HostSettings& settings) {
  flags.Path("socket", "PATH", "listen here (default: /run/farheap/host)",
             [&settings](std::string_view text) -> Status {
               settings.socket = text;
               if (text.size() >= sizeof(sockaddr_un::sun_path))
                 return Error{"it is too long for a socket; use at most 107 bytes", ENAMETOOLONG};
               return {};
             });
  flags.Value("group", "NAME", "admit root and the members of this group (default: farheap)",
              [&settings](std::string_view text) -> Status {
                settings.group = text;
                if (getgrnam(settings.group.c_str()) == nullptr)
                  return Error{
                      Format("there is no group {}; make it with 'sudo addgroup --system'", Quoted(text)),
                      EINVAL};
                return {};
              });
  flags.List("pool", "NAME=SIZE", "keep a pool of this much RAM, or this percentage of the host's",
             [&settings](std::string_view text) { return AddPool(settings, text); });
  const auto add_rule = [&settings](bool names_units) {
    return [&settings, names_units](std::string_view text) -> Status {
      Result<AttachRule> rule = AttachRule::Parse(text, names_units);
      if (!rule) return rule.error();
      settings.rules.push_back(std::move(*rule));
      return {};
    };
  };
  flags.Value("unit", "RULE", "page systemd units whenever they run: a name or pattern, then flags of attach",
              add_rule(true));
  flags.Value("cgroup", "RULE", "the same for cgroups; the flag --program NAME picks those that run NAME",
              add_rule(false));
  flags.Value("metrics", "HOST:PORT", "serve the Prometheus metrics of every job and pool here",
              [&settings](std::string_view text) {
                settings.metrics = text;
                return MetricsEndpoint::CheckAddress(text);
              });
}

Status ReadHostSettings(const std::string& path, HostSettings& settings) {
  const Result<std::string> file = ReadFile(path);
  if (!file) return file.error();
  std::string_view text = *file;
  if (text.find('\0') != std::string_view::npos)
    return Error{path + " is not plain text; save it as UTF-8", EINVAL};
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(whole.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    const std::string_view line = Trim(whole.substr(0, std::min(whole.find(" #"), whole.find("\t#"))));
    if (line.empty() || line.starts_with('#')) continue;
    const std::string name = Lowercase(line.substr(0, line.find_first_of("= \t")));
    std::string_view value = Trim(line.substr(name.size()));
    if (value.starts_with('=')) value = Trim(value.substr(1));
    Flags flags("farheap host", "", "");
    AddHostFlags(flags, settings);
    const std::vector<std::string> words = {Format("--{}={}", name, Unquoted(value))};
    const Status parsed = name == "help" || value.empty()
                              ? Error{Quoted(line) + " is not a setting; write it like 'pool = work=8G'"}
                              : flags.Parse(words);
    if (!parsed) return Error{Format("{}, line {}: {}", path, number, parsed.error().message), EINVAL};
  }
  return {};
}

}  // namespace farheap
