#pragma once

#include <span>
#include <string>

namespace farheap {

int MountCommand(std::span<const std::string> args);

}  // namespace farheap
