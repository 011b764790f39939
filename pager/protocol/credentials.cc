#include "pager/protocol/credentials.h"

#include <cstddef>

namespace farheap {

std::optional<JobCredentials> JobCredentials::Parse(std::string_view text) {
  if (text.size() < kTextSize) return std::nullopt;
  uint64_t words[4] = {};
  for (size_t i = 0; i < kTextSize; ++i) {
    const size_t digit = std::string_view("0123456789abcdef").find(text[i]);
    if (digit == std::string_view::npos) return std::nullopt;
    words[i / 16] = words[i / 16] << 4U | digit;
  }
  return JobCredentials{words[0], words[1], words[2], words[3]};
}

TextBuffer<JobCredentials::kTextSize + 1> JobCredentials::Text() const {
  return TextBuffer<kTextSize + 1>()
      .AddHex(name)
      .AddHex(agent_secret)
      .AddHex(pager_secret)
      .AddHex(budget_bytes);
}

SocketAddress JobCredentials::Address(SocketKind listener) const {
  TextBuffer<64> path;
  if (listener == SocketKind::kAbstract) {
    path.Add('\0').Add("farheap-agents/");
  } else {
    path.Add("/dev/shm/.farheap-");
  }
  path.AddHex(name);
  SocketAddress result{{.sun_family = AF_UNIX}, offsetof(sockaddr_un, sun_path)};
  for (const char c : path.view())
    result.address.sun_path[result.size++ - offsetof(sockaddr_un, sun_path)] = c;
  return result;
}

TextBuffer<64> JobCredentials::DetachedPath() const {
  return TextBuffer<64>().Add("/dev/shm/.farheap-").AddHex(name).Add(".detached");
}

TextBuffer<32> JobCredentials::MemoryName() const {
  return TextBuffer<32>().Add("farheap-job-").AddHex(name);
}

}  // namespace farheap
