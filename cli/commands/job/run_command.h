#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap run`: starts a pager, then becomes the command. Returns only if it cannot.
int RunCommand(std::span<const std::string> args);

}  // namespace farheap
