#include "common/os/poller.h"

#include <poll.h>

#include <algorithm>
#include <climits>

namespace farheap {
namespace {

static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT);

int MillisecondsUntil(Time deadline) {
  const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  return static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX));
}

}  // namespace

Result<Poller> Poller::Create() {
  Fd fd(epoll_create1(EPOLL_CLOEXEC));
  if (!fd) return SystemError("cannot create an epoll set");
  return Poller(std::move(fd));
}

Status Poller::Control(int operation, int fd, uint32_t events, uint64_t token) {
  epoll_event event{.events = events, .data = {.u64 = token}};
  if (epoll_ctl(fd_.get(), operation, fd, &event) != 0)
    return SystemError("cannot watch a descriptor", errno,
                       errno == ENOSPC ? "raise fs.epoll.max_user_watches" : "");
  return {};
}

std::span<epoll_event> Poller::Wait(std::span<epoll_event> events, std::optional<Time> deadline) {
  const int most = static_cast<int>(events.size());
  int count = 0;
  if (!deadline || *deadline == Time()) {
    count = epoll_wait(fd(), events.data(), most, deadline ? 0 : -1);
  } else {
    const int64_t ns = std::chrono::nanoseconds(std::max(*deadline - Clock::now(), Duration())).count();
    const timespec left{ns / 1'000'000'000, ns % 1'000'000'000};
    count = epoll_pwait2(fd(), events.data(), most, &left, nullptr);
    // A memserver may run on a kernel before 5.11, or under a seccomp filter that does not know the call.
    if (count < 0 && errno != EINTR)
      count = epoll_wait(fd(), events.data(), most, MillisecondsUntil(*deadline));
  }
  return events.first(std::max(count, 0));
}

Status WaitFor(int fd, uint32_t events, Time deadline) {
  pollfd request{.fd = fd, .events = static_cast<int16_t>(events)};
  while (Clock::now() < deadline) {
    const int count = poll(&request, 1, MillisecondsUntil(deadline));
    if (count > 0) return {};
    if (count < 0 && errno != EINTR) return SystemError("cannot wait");
  }
  return Error{"it does not answer", ETIMEDOUT};
}

}  // namespace farheap
