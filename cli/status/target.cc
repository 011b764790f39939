#include "cli/status/target.h"

#include "cli/status/job_discovery.h"
#include "common/text/text.h"

namespace farheap {

Result<Target> Target::Parse(std::span<const std::string> words) {
  if (words.empty()) return Target{};
  if (const Result<pid_t> pid = ParsePid(words[0])) return Target{.pid = *pid};
  if (words[0].find_first_of(":/") == std::string::npos) {
    return FormatError(EINVAL, "{} is neither a process id nor a URL; write it like 4242 or tcp://HOST:PORT",
                       Quoted(words[0]));
  }
  const Result<fabric::Url> url = fabric::ParseUrl(words[0]);
  if (!url) return url.error();
  return Target{.server = *url};
}

}  // namespace farheap
