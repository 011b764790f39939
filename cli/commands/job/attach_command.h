#pragma once

#include <span>
#include <string>

namespace farheap {

int AttachCommand(std::span<const std::string> args);
int DetachCommand(std::span<const std::string> args);

}  // namespace farheap
