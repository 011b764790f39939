#include "pager/linux/poller.h"

#include <bit>

namespace farheap {

Result<EventPoller> EventPoller::Open() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return SystemError("cannot create the pager's event queue");
  return EventPoller(std::move(epoll));
}

Status EventPoller::Add(int fd, Source source, uint32_t id) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = std::bit_cast<uint64_t>(Ready{source, id})}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return {};
  return SystemError("the pager cannot watch another descriptor", errno, "raise fs.epoll.max_user_watches");
}

void EventPoller::Remove(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

std::span<const EventPoller::Ready> EventPoller::Wait(std::optional<Duration> timeout) {
  const int64_t nanoseconds =
      std::max<int64_t>(std::chrono::nanoseconds(timeout.value_or(Duration())).count(), 0);
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  epoll_event events[kMaxReady];
  const int count = nanoseconds > 0 ? epoll_pwait2(epoll_.get(), events, kMaxReady, &limit, nullptr)
                                    : epoll_wait(epoll_.get(), events, kMaxReady, timeout ? 0 : -1);
  for (int i = 0; i < count; ++i) ready_[i] = std::bit_cast<Ready>(uint64_t{events[i].data.u64});
  return {ready_.data(), static_cast<size_t>(std::max(count, 0))};
}

}  // namespace farheap
