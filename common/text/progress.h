#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>

#include "common/base/clock.h"

namespace farheap {

// Whether `fd` is a terminal that obeys escape sequences.
bool IsTerminal(int fd);

// Shows how far a long step has come: on a terminal as one line that is redrawn and erased at the end,
// elsewhere as a logged line every few seconds. A step that is soon over shows nothing.
class Progress {
 public:
  enum class Unit { kBytes, kCount };

  // `step` reads like "pinning memory".
  explicit Progress(std::string step, Unit unit = Unit::kBytes, Time start = Clock::now());
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Erase(); }

  // Cheap enough to call for each piece of work.
  void Update(uint64_t done, uint64_t total, Time now = Clock::now());
  // Clears the terminal's line for other output. A later Update draws it again.
  void Erase();

 private:
  std::string Describe(uint64_t done, uint64_t total, Time now) const;

  std::string step_;
  Unit unit_;
  Time start_;
  bool terminal_ = IsTerminal(STDERR_FILENO);
  Time next_;
  bool drawn_ = false;
};

}  // namespace farheap
