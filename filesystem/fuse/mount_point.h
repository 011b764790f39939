#pragma once

#include <string>

#include "common/base/result.h"
#include "filesystem/volume/settings.h"

namespace farheap::fs {

// Puts the directory's absolute path and owner into `settings`, and its mode unless they have one. Fails if
// this user cannot mount on it, or cannot use FUSE at all.
Status UseMountPoint(const std::string& directory, MountSettings& settings);

}  // namespace farheap::fs
