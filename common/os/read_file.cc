#include "common/os/read_file.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "common/os/fd.h"
#include "common/text/text.h"

namespace farheap {

Result<std::string> ReadFile(const std::string& path, size_t most_bytes) {
  const auto failure = [&path](int code) { return SystemError("cannot read " + path, code); };
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return failure(errno);
  std::string text;
  std::array<char, kPageSize> buffer{};
  while (text.size() <= most_bytes) {
    const ssize_t got = read(file.get(), buffer.data(), buffer.size());
    if (got == 0) return text;
    if (got < 0 && errno != EINTR) return failure(errno);
    if (got > 0) text.append(buffer.data(), static_cast<size_t>(got));
  }
  return failure(EFBIG);
}

std::string ReadTrimmed(const std::string& path) {
  const Result<std::string> text = ReadFile(path);
  return text ? std::string(Trim(*text)) : std::string();
}

Result<std::vector<std::string>> ListDirectory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  std::vector<std::string> names;
  if (!directory) return SystemError("cannot list " + path);
  while (true) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0) return SystemError("cannot list " + path);
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key) {
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.starts_with(key) || line.find_first_of(" \t", key.size()) != key.size()) continue;
    const std::string_view rest = Trim(line.substr(key.size()));
    uint64_t number = 0;
    if (std::from_chars(rest.begin(), rest.end(), number).ec == std::errc()) return number;
  }
  return {};
}

}  // namespace farheap
