#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap top`. Takes the words after its name, and returns the exit status.
int TopCommand(std::span<const std::string> args);

}  // namespace farheap
