#pragma once

#include <span>
#include <string>

namespace farheap {

int MountCommand(std::span<const std::string> args);
// The same, as mount(8) starts it.
int FstabCommand(std::span<const std::string> args);

}  // namespace farheap
