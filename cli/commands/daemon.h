#pragma once

#include <functional>
#include <string>

#include "common/base/result.h"

namespace farheap {

// A command that goes on serving: a mount or a swap device.
struct Daemon {
  bool foreground = false;
  std::string log_file;
  // Calls `ready` once it serves, and returns at its end.
  std::function<Status(const std::function<void()>& ready)> run;
};

// Call before anything is opened, or that could become stderr.
void FillStandardDescriptors();

// Returns the command's exit status. Unless it is in the foreground, that is as soon as the daemon is ready.
int StartDaemon(const Daemon& daemon);

}  // namespace farheap
