#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap resize`. Takes the words after its name, and returns the exit status.
int ResizeCommand(std::span<const std::string> args);

}  // namespace farheap
