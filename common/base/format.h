#pragma once

#include <fmt/core.h>

#include <string>

namespace farheap {

std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments);

// fmt::format. Debian's libfmt is a shared library that would bring a second libstdc++ into every program, so
// format.cc compiles it in.
template <typename... Args>
std::string Format(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return FormatArguments(pattern, fmt::make_format_args(arguments...));
}

}  // namespace farheap
