#pragma once

#include <string_view>

#include "common/base/result.h"

namespace farheap {

// The command was understood, but could not be carried out.
inline constexpr int kExitFailure = 1;
// The command line is wrong. `run` also uses it for all of its own failures, as `env` and `timeout` do.
inline constexpr int kExitUsage = 125;

// Logs `error` and returns `exit_status`.
int Fail(const Error& error, int exit_status = kExitFailure);

// Writes to stdout and returns the exit status: zero, unless the text could not be written.
int Print(std::string_view text);

}  // namespace farheap
