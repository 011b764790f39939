#pragma once

#include <string>

#include "common/base/result.h"

namespace farheap::fs {

// The directory's absolute path, or why this user cannot mount on it, or cannot use FUSE at all.
Result<std::string> CheckMountPoint(const std::string& directory);

}  // namespace farheap::fs
