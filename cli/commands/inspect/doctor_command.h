#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap doctor`. Takes the words after its name, and returns the exit status.
int DoctorCommand(std::span<const std::string> args);

}  // namespace farheap
