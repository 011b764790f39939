#pragma once

#include <sys/types.h>

#include <memory>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap::fs {

// A child process that aborts the mount's connection if the daemon dies.
//
// The kernel does that by itself only once /dev/fuse is closed. But a CacheFlusher at work holds the device,
// in a sleep that no signal ends, until the daemon answers. A killed daemon would never finish dying, and
// whoever touched the mount would hang.
class MountWatchdog {
 public:
  // Call on the thread that will serve, while it is the only one.
  static Result<std::unique_ptr<MountWatchdog>> Start();
  MountWatchdog(const MountWatchdog&) = delete;
  ~MountWatchdog();

  // Names the mount.
  void Guard(dev_t device);

 private:
  MountWatchdog(pid_t child, Fd orders) : child_(child), orders_(std::move(orders)) {}

  const pid_t child_;
  const Fd orders_;
};

}  // namespace farheap::fs
