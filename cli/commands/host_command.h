#pragma once

#include <span>
#include <string>

namespace farheap {

int HostCommand(std::span<const std::string> args);

}  // namespace farheap
