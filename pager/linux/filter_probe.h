#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "pager/protocol/system_calls.h"

namespace farheap {

using SystemCallLists = std::initializer_list<std::span<const SystemCall>>;

// The name of one of these calls for which this process's seccomp filter kills.
std::optional<std::string> FindDeadlyCall(SystemCallLists lists);

}  // namespace farheap
