#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap::client {

// Carries the results of slow work from other threads to the event loop.
class Mailbox {
 public:
  using Letter = std::function<void()>;

  static Result<std::shared_ptr<Mailbox>> Create();
  explicit Mailbox(Fd bell) : bell_(std::move(bell)) {}

  // Any thread may post. The letter runs in Deliver, or never.
  void Post(Letter letter);
  // Runs what was posted. Takes no lock if nothing was.
  void Deliver();
  // Readable while there are letters.
  int fd() const { return bell_.get(); }

 private:
  const Fd bell_;
  std::atomic<bool> has_letters_ = false;
  std::mutex mutex_;
  std::vector<Letter> letters_;  // Guarded by mutex_.
};

// A thread that no signal is delivered to, since signals belong to the program around the store.
Result<std::thread> StartThread(std::function<void()> body);

// Runs `work` on a thread that nobody waits for, and posts the letter that it returns. For what cannot be
// interrupted, such as a DNS query. `work` must own all that it uses; its letter may refer to the store.
Status RunDetached(std::shared_ptr<Mailbox> mailbox, std::function<Mailbox::Letter()> work);

// Runs tasks in order on one thread, and posts the letters that they return.
class Worker {
 public:
  using Task = std::function<Mailbox::Letter()>;

  static Result<std::unique_ptr<Worker>> Start(Mailbox& mailbox);
  explicit Worker(Mailbox& mailbox) : mailbox_(mailbox) {}
  // Waits for the tasks under way.
  ~Worker();

  void Submit(Task task);

 private:
  void Run();

  Mailbox& mailbox_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Task> tasks_;  // Guarded by mutex_.
  bool stopping_ = false;    // Guarded by mutex_.
  std::thread thread_;
};

}  // namespace farheap::client
