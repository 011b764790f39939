#include "pager/protocol/credentials.h"

#include <cstddef>
#include <span>

namespace farheap {
namespace {

constexpr size_t kDigitsOfAWord = 16;

bool ParseWords(std::string_view text, size_t first_digit, std::span<uint64_t> words) {
  if (text.size() < first_digit + words.size() * kDigitsOfAWord) return false;
  for (size_t i = 0; i < words.size() * kDigitsOfAWord; ++i) {
    const size_t digit = std::string_view("0123456789abcdef").find(text[first_digit + i]);
    if (digit == std::string_view::npos) return false;
    words[i / kDigitsOfAWord] = words[i / kDigitsOfAWord] << 4U | digit;
  }
  return true;
}

}  // namespace

JobFacts JobFacts::Parse(std::string_view variable) {
  uint64_t words[4] = {};
  if (!ParseWords(variable, JobCredentials::kTextSize, words)) return {};
  return {words[0], words[1], {words[2], (words[3] & 1U) != 0}, (words[3] & 2U) != 0};
}

TextBuffer<JobFacts::kTextSize + 1> JobFacts::Text() const {
  return TextBuffer<kTextSize + 1>()
      .AddHex(pager)
      .AddHex(reporter)
      .AddHex(core_limit.known)
      .AddHex((core_limit.piped ? 1U : 0U) | (filter_kills ? 2U : 0U));
}

std::optional<JobCredentials> JobCredentials::Parse(std::string_view text) {
  uint64_t words[4] = {};
  if (!ParseWords(text, 0, words)) return std::nullopt;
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
