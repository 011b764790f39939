#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap drain`. Takes the words after its name, and returns the exit status.
int DrainCommand(std::span<const std::string> args);

}  // namespace farheap
