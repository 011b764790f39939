#pragma once

#include <optional>
#include <string>

namespace farheap {

// The name of a system call that farheap needs and for which this process's seccomp filter kills.
std::optional<std::string> FindDeadlyCall();

}  // namespace farheap
