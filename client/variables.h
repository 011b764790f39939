#pragma once

#include <string>
#include <vector>

namespace farheap {

// Warns of each FARHEAP_ variable that no command reads, since a slip in its name would change a job
// silently. Returns their names.
std::vector<std::string> WarnOfUnknownVariables();

}  // namespace farheap
