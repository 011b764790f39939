#pragma once

#include <sys/epoll.h>

#include <array>
#include <optional>
#include <span>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

enum class Source : uint32_t { kUserfault, kAgent, kListener, kCaller, kCommand, kStore, kControl, kMetrics };

// Tells the pager's loop which descriptors are readable.
class EventPoller {
 public:
  struct Ready {
    Source source;
    uint32_t id;
  };

  static Result<EventPoller> Open();

  Status Add(int fd, Source source, uint32_t id = 0);
  // Needed before closing: an agent's copy of the descriptor would keep it in the set.
  void Remove(int fd);
  // With no timeout it waits without limit. The result lasts until the next call.
  std::span<const Ready> Wait(std::optional<Duration> timeout);

 private:
  static constexpr size_t kMaxReady = 32;

  explicit EventPoller(Fd epoll) : epoll_(std::move(epoll)) {}

  Fd epoll_;
  std::array<Ready, kMaxReady> ready_{};
};

}  // namespace farheap
