#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap pager PID [FLAG]...`: the pager of the job whose command is PID. LaunchPager starts it.
int PagerCommand(std::span<const std::string> args);

}  // namespace farheap
