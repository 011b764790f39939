#include "cli/status/target.h"

#include "common/base/format.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {

Result<pid_t> ParsePid(std::string_view text) {
  const Result<uint64_t> pid = ParseCount(text, 1, INT32_MAX);
  if (!pid) return Error{Quoted(text) + " is not a process id; 'farheap status' lists the jobs", EINVAL};
  return static_cast<pid_t>(*pid);
}

Result<Target> Target::Parse(std::span<const std::string> words, const fabric::EtcdSettings& etcd) {
  Target target{.etcd = etcd};
  for (const std::string& word : words) {
    if (const Result<pid_t> pid = ParsePid(word)) {
      if (words.size() == 1 && etcd.url.empty()) return Target{.pid = *pid};
      return Error{"a process id goes with nothing else; give one PID, or URLs and --etcd", EINVAL};
    }
    if (word.find_first_of(":/") == std::string::npos)
      return FormatError(EINVAL,
                         "{} is neither a process id nor a URL; write it like 4242 or tcp://HOST:PORT",
                         Quoted(word));
    // As --server takes them. The path of a socket may hold commas.
    for (const std::string_view text : word.starts_with("shm:") && word.find(':', 4) == std::string::npos
                                           ? std::vector<std::string_view>{word}
                                           : Split(word, ',')) {
      const Result<fabric::Url> url = fabric::ParseUrl(text);
      if (!url) return url.error();
      target.servers.push_back(*url);
    }
  }
  return target;
}

}  // namespace farheap
