#pragma once

#include <span>
#include <string>

namespace farheap {

int SwapCommand(std::span<const std::string> args);

}  // namespace farheap
