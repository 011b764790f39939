#include "pager/linux/copy_threads.h"

#include <sched.h>

#include <algorithm>
#include <system_error>

namespace farheap {

size_t CopyThreads::SizeForThisHost() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) < 2) return 0;
  return static_cast<size_t>(std::clamp(CPU_COUNT(&cpus) / 4, 1, 3));
}

CopyThreads::CopyThreads(size_t helpers) {
  try {
    for (size_t i = 0; i < helpers; ++i) threads_.emplace_back([this] { Help(); });
  } catch (const std::system_error&) {
    return;  // At a limit on threads, fewer will do.
  }
}

CopyThreads::~CopyThreads() {
  unclaimed_ = kQuit;
  unclaimed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void CopyThreads::ForEach(std::span<Copy> copies, const std::function<void(Copy&)>& fill) {
  fill_ = &fill;
  copies_ = copies;
  unfinished_ = copies.size();
  unclaimed_ = static_cast<int>(copies.size());
  unclaimed_.notify_all();
  Work();
  while (unfinished_ > 0) sched_yield();
}

void CopyThreads::Work() {
  for (int left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*fill_)(copies_[copies_.size() - static_cast<size_t>(left)]);
    --unfinished_;
    left = unclaimed_;
  }
}

void CopyThreads::Help() {
  while (unclaimed_ != kQuit) {
    Work();
    unclaimed_.wait(0);
  }
}

}  // namespace farheap
