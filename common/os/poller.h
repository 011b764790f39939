#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <optional>
#include <span>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// A level-triggered set of descriptors, which is itself readable when one of them is ready.
// A descriptor leaves the set when it is removed, or when its last copy is closed.
class Poller {
 public:
  static Result<Poller> Create();

  Status Add(int fd, uint64_t token = 0) { return Control(EPOLL_CTL_ADD, fd, EPOLLIN, token); }
  Status Change(int fd, uint32_t events, uint64_t token = 0) {
    return Control(EPOLL_CTL_MOD, fd, events, token);
  }
  void Remove(int fd) { epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr); }
  // Waits for events, and returns the front part of `events` that it has filled. That part is empty if the
  // deadline or a signal came first. A deadline of Time() returns at once, without reading the clock.
  std::span<epoll_event> Wait(std::span<epoll_event> events, std::optional<Time> deadline);

  int fd() const { return fd_.get(); }

 private:
  explicit Poller(Fd fd) : fd_(std::move(fd)) {}
  Status Control(int operation, int fd, uint32_t events, uint64_t token);

  Fd fd_;
};

// Sleeps until `fd` has one of the events, or fails with ETIMEDOUT.
Status WaitFor(int fd, uint32_t events, Time deadline);

}  // namespace farheap
