#pragma once

#include <string>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// Opens the file of --log for appending. It does not wait for a FIFO's reader.
Result<Fd> OpenLogFile(const std::string& path);

}  // namespace farheap
