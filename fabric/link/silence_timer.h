#pragma once

#include <cstdint>
#include <optional>

#include "common/base/clock.h"
#include "common/base/format.h"
#include "common/base/result.h"

namespace farheap::fabric {

// Notices a server that leaves work unanswered. It has no timer while nothing is awaited.
class SilenceTimer {
 public:
  explicit SilenceTimer(Duration silence) : silence_(silence) {}

  // `progress` is any count that grows when the server answers. True once it has stood still too long.
  bool Expired(Time now, bool waiting, uint64_t progress) {
    if (!waiting) {
      deadline_.reset();
    } else if (!deadline_ || progress != progress_) {
      deadline_ = now + silence_;
    }
    progress_ = progress;
    return deadline_ && now >= *deadline_;
  }

  std::optional<Time> deadline() const { return deadline_; }
  Error error() const {
    return {Format("no answer for {} ms", silence_ / std::chrono::milliseconds(1)), ETIMEDOUT};
  }

 private:
  Duration silence_;
  std::optional<Time> deadline_;
  uint64_t progress_ = 0;
};

inline std::optional<Time> Earlier(std::optional<Time> one, std::optional<Time> other) {
  return !one || (other && *other < *one) ? other : one;
}

}  // namespace farheap::fabric
