#include "filesystem/fuse/cache_flusher.h"

namespace farheap::fs {

Result<std::unique_ptr<CacheFlusher>> CacheFlusher::Start(Invalidate invalidate) {
  auto finished = TaskQueue::Create();
  if (!finished)
    return SystemError("cannot make an eventfd", finished.error().code, "raise the limit on open files");
  auto worker = BackgroundThread::Start(**finished);
  if (!worker) return worker.error();
  auto flusher = std::make_unique<CacheFlusher>();
  flusher->invalidate_ = std::move(invalidate);
  flusher->finished_ = std::move(*finished);
  flusher->worker_ = std::move(*worker);
  return flusher;
}

void CacheFlusher::Flush(uint64_t node, uint64_t offset, std::function<void()> done) {
  ++open_;
  worker_->Submit([this, node, offset, done = std::move(done)] {
    invalidate_(node, offset);
    return [this, done] {
      done();
      --open_;
    };
  });
}

}  // namespace farheap::fs
