#include "memserver/memory/background.h"

#include "memserver/memory/swap_safety.h"

namespace farheap::memserver {

Result<std::unique_ptr<Background>> Background::Start() {
  auto background = std::make_unique<Background>();
  Result<std::shared_ptr<TaskQueue>> finished = TaskQueue::Create();
  if (!finished) return finished.error();
  background->finished_ = std::move(*finished);
  for (std::unique_ptr<BackgroundThread>& worker : background->workers_) {
    Result<std::unique_ptr<BackgroundThread>> started = BackgroundThread::Start(*background->finished_);
    if (!started) return started.error();
    worker = std::move(*started);
  }
  return background;
}

void Background::Run(Queue queue, std::function<void()> work, std::function<void()> done) {
  if (!finished_) {
    work();
    return done();
  }
  std::deque<std::function<void()>>& waiting = done_[static_cast<size_t>(queue)];
  waiting.push_back(std::move(done));
  workers_[static_cast<size_t>(queue)]->Submit([work = std::move(work), &waiting]() -> TaskQueue::Task {
    KeepThreadFromSwap();
    work();
    return [&waiting] {
      const std::function<void()> first = std::move(waiting.front());
      waiting.pop_front();
      first();
    };
  });
}

}  // namespace farheap::memserver
