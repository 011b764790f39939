#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"

namespace farheap {

// A FARHEAP_ variable that no command reads.
struct UnknownVariable {
  std::string name;
  std::string message;
  bool misspelt = false;  // It has a value, and a name that is like a known one.
};

std::vector<UnknownVariable> FindUnknownVariables();

// For whatever stores pages. Fails for a misspelt variable, since a job without it might be less safe than
// its user thinks. Warns of the other unknown ones.
Status CheckVariables();

}  // namespace farheap
