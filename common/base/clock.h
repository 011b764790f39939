#pragma once

#include <chrono>

namespace farheap {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

}  // namespace farheap
