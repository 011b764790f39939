#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace farheap {

// Bytes from "512M", "512MB", "512MiB", "0.5g", "512 MiB" or a bare number. Every unit is a power of
// 1024, and a fraction of a byte is dropped. The result is below 2^63.
Result<uint64_t> ParseSize(std::string_view text);

// "0 B", "512 MiB", "1.5 GiB": rounded for reading, and accepted by ParseSize.
std::string FormatSize(uint64_t bytes);

}  // namespace farheap
