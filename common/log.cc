#include "common/log.h"

#include <unistd.h>

#include <cerrno>

namespace farheap {
namespace {

std::string_view log_name = "farheap";

// UTF-8 spells the C1 controls, which terminals obey too, as C2 80 to C2 9F.
bool StartsWithC1Control(std::string_view text) {
  return text.size() > 1 && text[0] == '\xc2' && (static_cast<unsigned char>(text[1]) & 0xe0U) == 0x80;
}

void AppendEscaped(char c, std::string& out) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const auto byte = static_cast<unsigned char>(c);
  out += {'\\', 'x', kDigits[byte >> 4U], kDigits[byte & 15U]};
}

}  // namespace

void SetLogName(std::string_view name) { log_name = name; }

std::string Printable(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsWithC1Control(text.substr(i))) {
      AppendEscaped(text[i], out);
      AppendEscaped(text[++i], out);
    } else if (static_cast<unsigned char>(text[i]) < ' ' || text[i] == '\x7f') {
      AppendEscaped(text[i], out);
    } else {
      out += text[i];
    }
  }
  return out;
}

void Log(std::string_view message) {
  const std::string line = std::string(log_name) + ": " + Printable(message) + "\n";
  while (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

}  // namespace farheap
