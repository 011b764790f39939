#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/format.h"
#include "common/base/result.h"

namespace farheap {

// Without the white space at either end, no-break spaces included: pasted text often has them.
std::string_view Trim(std::string_view text);

std::string Lowercase(std::string_view text);

// The pieces between separators, trimmed, less the empty ones.
std::vector<std::string_view> Split(std::string_view text, char separator);

std::string Join(std::span<const std::string> pieces, std::string_view separator);

// What a user typed, in quotes, and cut short if it is too long for a message.
std::string Quoted(std::string_view text);

// An error with an errno value, or zero, and a message that Format makes.
template <typename... Args>
Error FormatError(int code, fmt::format_string<Args...> pattern, Args&&... arguments) {
  return {Format(pattern, std::forward<Args>(arguments)...), code};
}

// An error message without the cure after its semicolon, for quoting in a message that has its own.
inline std::string WithoutCure(const std::string& message) { return message.substr(0, message.find("; ")); }

// The one of `names` that `typed` was most likely meant to be, or an empty string if none is close.
std::string_view ClosestName(std::string_view typed, std::span<const std::string_view> names);

}  // namespace farheap
