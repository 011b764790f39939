#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap status`. Takes the words after its name, and returns the exit status.
int StatusCommand(std::span<const std::string> args);

}  // namespace farheap
