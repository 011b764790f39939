#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap bench`. Takes the words after its name, and returns the exit status.
int BenchCommand(std::span<const std::string> args);

// `farheap bench-pattern PATTERN SIZE SECONDS`, which `bench` starts under `run` for each pattern.
int BenchPatternCommand(std::span<const std::string> args);

}  // namespace farheap
