#pragma once

#include <functional>

#include "common/base/result.h"
#include "filesystem/volume/settings.h"

namespace farheap::fs {

// Reaches the servers, mounts, calls `ready`, and serves until the directory is unmounted or SIGTERM,
// SIGINT or SIGHUP comes. The directory is one that CheckMountPoint returned. The process must have one
// thread so far.
Status RunDaemon(const MountSettings& settings, const std::function<void()>& ready);

}  // namespace farheap::fs
