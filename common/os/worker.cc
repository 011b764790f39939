#include "common/os/worker.h"

#include <sys/eventfd.h>

#include <csignal>
#include <system_error>

namespace farheap {

Result<std::shared_ptr<TaskQueue>> TaskQueue::Create() {
  Fd event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event) return SystemError("cannot create an eventfd", errno, "raise 'ulimit -n'");
  return std::make_shared<TaskQueue>(std::move(event));
}

void TaskQueue::Post(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (!has_tasks_.exchange(true)) eventfd_write(event_.get(), 1);
}

void TaskQueue::Deliver() {
  if (!has_tasks_.load(std::memory_order_acquire)) return;
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(event_.get(), &rings);
    has_tasks_ = false;
    tasks.swap(tasks_);
  }
  for (const Task& task : tasks) task();
}

Result<std::thread> StartThread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  int failure = 0;
  try {
    thread = std::thread(std::move(body));
  } catch (const std::system_error& error) {
    failure = error.code().value();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (failure != 0) return SystemError("cannot start a thread", failure, "raise 'ulimit -u'");
  return thread;
}

Status RunDetached(std::shared_ptr<TaskQueue> completions, std::function<TaskQueue::Task()> work) {
  auto thread = StartThread(
      [completions = std::move(completions), work = std::move(work)] { completions->Post(work()); });
  if (!thread) return thread.error();
  thread->detach();
  return {};
}

Result<std::unique_ptr<BackgroundThread>> BackgroundThread::Start(TaskQueue& completions) {
  auto worker = std::make_unique<BackgroundThread>(completions);
  auto thread = StartThread([self = worker.get()] { self->Run(); });
  if (!thread) return thread.error();
  worker->thread_ = std::move(*thread);
  return worker;
}

BackgroundThread::~BackgroundThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void BackgroundThread::Submit(Work task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void BackgroundThread::Run() {
  while (true) {
    Work task;
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
      if (stopping_) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    completions_.Post(task());
  }
}

}  // namespace farheap
