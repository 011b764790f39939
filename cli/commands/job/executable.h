#pragma once

#include <cstdint>
#include <string>

#include "common/base/result.h"

namespace farheap {

// The file that execvp would run for `name`, as a path with a slash. Only the error's code is set.
Result<std::string> FindExecutable(const std::string& name);

enum class WayIn : uint8_t {
  kPreload,
  kTrace,  // It is statically linked, or uses musl.
};

// How the program, or a script's interpreter, gets its agent. Fails if it can get none.
Result<WayIn> ChooseWayIn(const std::string& path);

}  // namespace farheap
