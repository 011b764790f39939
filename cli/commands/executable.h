#pragma once

#include <string>

#include "common/base/result.h"

namespace farheap {

// The file that execvp would run for `name`, as a path with a slash. Only the error's code is set.
Result<std::string> FindExecutable(const std::string& name);

// Fails if the program, or a script's interpreter, would run without its memory going through the preload.
Status CheckPreloadReaches(const std::string& path);

}  // namespace farheap
