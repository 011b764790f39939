#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

#include "common/base/result.h"
#include "fabric/url.h"

namespace farheap {

// What `status` and `top` look at: one process's job, one server, or with neither this whole host.
struct Target {
  // From no word, a PID or a URL.
  static Result<Target> Parse(std::span<const std::string> words);

  std::optional<pid_t> pid;
  std::optional<fabric::Url> server;
};

}  // namespace farheap
