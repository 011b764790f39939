#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// Carries the results of slow work from other threads to the event loop.
class TaskQueue {
 public:
  using Task = std::function<void()>;

  static Result<std::shared_ptr<TaskQueue>> Create();
  explicit TaskQueue(Fd event) : event_(std::move(event)) {}

  // Any thread may post. The task runs in Deliver, or never.
  void Post(Task task);
  // Runs what was posted. Takes no lock if nothing was.
  void Deliver();
  // Readable while there are tasks.
  int fd() const { return event_.get(); }

 private:
  const Fd event_;
  std::atomic<bool> has_tasks_ = false;
  std::mutex mutex_;
  std::vector<Task> tasks_;  // Guarded by mutex_.
};

// A thread that no signal is delivered to, since signals belong to the event loop or to the program around
// it.
Result<std::thread> StartThread(std::function<void()> body);

// Runs `work` on a thread that nobody waits for, and posts the task that it returns. For what cannot be
// interrupted, such as a DNS query. `work` must own all that it uses; its task runs on the event loop.
Status RunDetached(std::shared_ptr<TaskQueue> completions, std::function<TaskQueue::Task()> work);

// Runs tasks in order on one thread, and posts the tasks that they return.
class BackgroundThread {
 public:
  using Work = std::function<TaskQueue::Task()>;

  static Result<std::unique_ptr<BackgroundThread>> Start(TaskQueue& completions);
  explicit BackgroundThread(TaskQueue& completions) : completions_(completions) {}
  // Waits for the task under way, and drops the others.
  ~BackgroundThread();

  void Submit(Work task);

 private:
  void Run();

  TaskQueue& completions_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> tasks_;  // Guarded by mutex_.
  bool stopping_ = false;   // Guarded by mutex_.
  std::thread thread_;
};

}  // namespace farheap
