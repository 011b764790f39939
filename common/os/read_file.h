#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/page.h"
#include "common/base/result.h"

namespace farheap {

// A whole file, those of /proc and /sys included. One longer than `most_bytes` fails with EFBIG.
Result<std::string> ReadFile(const std::string& path, size_t most_bytes = kMiB);

// A short file less its surrounding white space, or an empty string if it cannot be read.
std::string ReadTrimmed(const std::string& path);

// The names in a directory, sorted.
Result<std::vector<std::string>> ListDirectory(const std::string& path);

// The first number on the line of `text` that starts with the word `key`, as in /proc/meminfo.
std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key);

}  // namespace farheap
