#pragma once

#include <signal.h>
#include <termios.h>

#include <optional>
#include <string_view>

#include "common/base/clock.h"
#include "common/os/fd.h"

namespace farheap {

struct ScreenSize {
  size_t rows = 24;
  size_t columns = 80;
};

// Takes over the terminal on stdout, and gives it back as it was, also on Ctrl-C, Ctrl-Z and SIGTERM.
class Terminal {
 public:
  enum class Event { kTimeout, kRedraw, kQuit };

  // Whether the locale lets block characters be drawn.
  static bool SpeaksUtf8();

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  ScreenSize Size() const;
  // Replaces the screen with `lines`, which must fit it.
  void Draw(std::string_view lines);
  Event WaitUntil(Time deadline);

 private:
  void Enter();
  void Leave();
  Event TakeSignal();

  sigset_t old_mask_{};
  Fd signals_;
  std::optional<termios> old_modes_;  // Empty if stdin is no terminal.
};

}  // namespace farheap
