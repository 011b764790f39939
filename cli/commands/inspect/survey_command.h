#pragma once

#include <span>
#include <string>

namespace farheap {

// `farheap survey`. Takes the words after its name, and returns the exit status.
int SurveyCommand(std::span<const std::string> args);

}  // namespace farheap
