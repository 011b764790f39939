#pragma once

#include "common/os/worker.h"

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
  int fd() const { return finished_->fd(); }
  void Finish() { finished_->Deliver(); }
  bool idle() const { return open_ == 0; }

 private:
  Invalidate invalidate_;
  size_t open_ = 0;
  std::shared_ptr<TaskQueue> finished_;
  std::unique_ptr<BackgroundThread> worker_;  // Last, so that its thread ends first.
};

}  // namespace farheap::fs
