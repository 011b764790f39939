#include "filesystem/fuse/cache_flusher.h"

#include <sys/eventfd.h>

namespace farheap::fs {

Result<std::unique_ptr<CacheFlusher>> CacheFlusher::Start(Invalidate invalidate) {
  Fd finished(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!finished) return SystemError("cannot make an eventfd", errno, "raise the limit on open files");
  return std::unique_ptr<CacheFlusher>(new CacheFlusher(std::move(invalidate), std::move(finished)));
}

CacheFlusher::CacheFlusher(Invalidate invalidate, Fd finished)
    : invalidate_(std::move(invalidate)),
      finished_(std::move(finished)),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void CacheFlusher::Flush(uint64_t node, uint64_t offset, std::function<void()> done) {
  callbacks_.push_back(std::move(done));
  const std::lock_guard lock(mutex_);
  orders_.emplace_back(node, offset);
  ordered_.notify_one();
}

void CacheFlusher::Finish() {
  eventfd_t count = 0;
  if (idle() || eventfd_read(finished_.get(), &count) != 0) return;
  for (; count > 0; --count) {
    callbacks_.front()();
    callbacks_.pop_front();
  }
}

void CacheFlusher::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (ordered_.wait(lock, stop, [this] { return !orders_.empty(); })) {
    const auto [node, offset] = orders_.front();
    orders_.pop_front();
    lock.unlock();
    invalidate_(node, offset);
    eventfd_write(finished_.get(), 1);
    lock.lock();
  }
}

}  // namespace farheap::fs
