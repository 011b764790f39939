#pragma once

#include <optional>

#include "common/base/clock.h"
#include "common/os/fd.h"
#include "common/text/progress.h"
#include "memserver/sessions/session_table.h"

namespace farheap::memserver {

// Turns SIGTERM and SIGINT into a drain, and reports on it. A SIGINT during that drain gives it up.
class Shutdown {
 public:
  Shutdown(Fd signals, SessionTable& sessions) : signals_(std::move(signals)), sessions_(sessions) {}

  int fd() const { return signals_.get(); }
  void TakeSignal();

  // Call after each turn of the server. Returns how it all ended, once it has.
  std::optional<Status> Check();
  // When Check is next due.
  std::optional<Time> deadline() const { return next_report_; }

 private:
  void NameBlockers();

  Fd signals_;
  SessionTable& sessions_;
  std::optional<Progress> progress_;  // Set once a signal has come.
  uint64_t bytes_to_move_ = 0;
  std::optional<Time> next_report_;
  bool abandoned_ = false;
};

}  // namespace farheap::memserver
