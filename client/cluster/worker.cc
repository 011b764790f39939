#include "client/cluster/worker.h"

#include <sys/eventfd.h>

#include <csignal>
#include <system_error>

namespace farheap::client {

Result<std::shared_ptr<Mailbox>> Mailbox::Create() {
  Fd bell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!bell) return SystemError("cannot create an eventfd", errno, "raise 'ulimit -n'");
  return std::make_shared<Mailbox>(std::move(bell));
}

void Mailbox::Post(Letter letter) {
  const std::lock_guard lock(mutex_);
  letters_.push_back(std::move(letter));
  if (!has_letters_.exchange(true)) eventfd_write(bell_.get(), 1);
}

void Mailbox::Deliver() {
  if (!has_letters_.load(std::memory_order_acquire)) return;
  std::vector<Letter> letters;
  {
    const std::lock_guard lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(bell_.get(), &rings);
    has_letters_ = false;
    letters.swap(letters_);
  }
  for (const Letter& letter : letters) letter();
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

Status RunDetached(std::shared_ptr<Mailbox> mailbox, std::function<Mailbox::Letter()> work) {
  auto thread =
      StartThread([mailbox = std::move(mailbox), work = std::move(work)] { mailbox->Post(work()); });
  if (!thread) return thread.error();
  thread->detach();
  return {};
}

Result<std::unique_ptr<Worker>> Worker::Start(Mailbox& mailbox) {
  auto worker = std::make_unique<Worker>(mailbox);
  auto thread = StartThread([self = worker.get()] { self->Run(); });
  if (!thread) return thread.error();
  worker->thread_ = std::move(*thread);
  return worker;
}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Worker::Submit(Task task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void Worker::Run() {
  while (true) {
    std::vector<Task> tasks;
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
      if (stopping_) return;
      tasks.swap(tasks_);
    }
    for (const Task& task : tasks) mailbox_.Post(task());
  }
}

}  // namespace farheap::client
