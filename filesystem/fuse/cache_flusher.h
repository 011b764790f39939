#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap::fs {

// Makes the kernel hand over a file's dirty pages. The call that does so waits for the daemon to take
// them, so it is made on a thread of its own. The daemon must go on serving until this is idle.
class CacheFlusher {
 public:
  // Writes back and drops what the kernel has cached of a node from `offset` on.
  using Invalidate = std::function<void(uint64_t node, uint64_t offset)>;

  static Result<std::unique_ptr<CacheFlusher>> Start(Invalidate invalidate);

  // A later Finish calls `done`.
  void Flush(uint64_t node, uint64_t offset, std::function<void()> done);
  // Readable when Finish has work.
  int fd() const { return finished_.get(); }
  void Finish();
  bool idle() const { return callbacks_.empty(); }

 private:
  CacheFlusher(Invalidate invalidate, Fd finished);
  void Work(const std::stop_token& stop);

  const Invalidate invalidate_;
  const Fd finished_;
  std::deque<std::function<void()>> callbacks_;
  std::mutex mutex_;
  std::condition_variable_any ordered_;
  std::deque<std::pair<uint64_t, uint64_t>> orders_;  // Guarded by mutex_.
  std::jthread thread_;
};

}  // namespace farheap::fs
