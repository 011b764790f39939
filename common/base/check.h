#pragma once

#include <string_view>

namespace farheap {

// Gets the line that describes a failed check, and must not return. The first one logs it and aborts.
using CheckHandler = void (*)(std::string_view message);
void SetCheckHandler(CheckHandler handler);

[[noreturn]] void FailCheck(std::string_view claim, const char* file = __builtin_FILE(),
                            int line = __builtin_LINE());

// Ends the process unless the claim is true, in every build.
inline void Check(bool truth, const char* claim, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  if (!truth) [[unlikely]]
    FailCheck(claim, file, line);
}

}  // namespace farheap
