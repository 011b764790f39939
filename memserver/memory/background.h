#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>

#include "common/os/worker.h"

namespace farheap::memserver {

// Does slow work on memory away from the event loop, so that it holds up no other client.
class Background {
 public:
  // Each has a thread, so that no grant waits behind the wiping of a large client's memory.
  enum class Queue : uint8_t { kPrepare, kClean };

  // This one has no threads and does all work at once. It suits a server with one client.
  Background() = default;
  static Result<std::unique_ptr<Background>> Start();

  // `done` is called and destroyed on the event loop, so it should own what `work` uses.
  void Run(Queue queue, std::function<void()> work, std::function<void()> done);
  // Readable when Deliver has something to call. Negative without threads.
  int fd() const { return finished_ ? finished_->fd() : -1; }
  void Deliver() { finished_->Deliver(); }

 private:
  std::array<std::deque<std::function<void()>>, 2> done_;
  std::shared_ptr<TaskQueue> finished_;
  std::array<std::unique_ptr<BackgroundThread>, 2> workers_;
};

}  // namespace farheap::memserver
