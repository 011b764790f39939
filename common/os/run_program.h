#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace farheap {

struct ProgramOptions {
  // What the program writes to this descriptor is kept, and not shown.
  std::optional<int> captured;
  // Otherwise the program inherits the caller's blocked signals.
  bool unblock_signals = false;
};

struct EndedProgram {
  int wait_status = 0;
  std::string output;  // Its first KiB.
};

// Runs the file `words[0]`, and waits for it to end.
Result<EndedProgram> RunProgram(std::vector<std::string> words, ProgramOptions options);

}  // namespace farheap
