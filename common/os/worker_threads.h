#pragma once

#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "common/base/workers.h"

namespace farheap {

// Workers on several cores. The calling thread is one of them. The others are started when they are first
// needed, so a small job has none.
class WorkerThreads final : public Workers {
 public:
  // Half of the cores that this process may use, but two if it may use two or three. `root` is put before
  // every path.
  static size_t CountForThisHost(const std::string& root = "");

  explicit WorkerThreads(size_t count) : count_(std::min(count, kMost)), spins_(count > 2) {}
  WorkerThreads(const WorkerThreads&) = delete;
  WorkerThreads& operator=(const WorkerThreads&) = delete;
  ~WorkerThreads() override;

  size_t count() const override { return contended_ ? 1 : count_; }
  // While other programs want the cores, the caller works alone. It could otherwise wait for a whole time
  // slice for a thread that has lost its core.
  void SetContended(bool contended) { contended_ = contended; }

 private:
  // Each worker has its own part of the items. It takes from the front of that, and then from the back of the
  // other parts. So the steps of one batch mostly find a page in the cache of the same core.
  struct alignas(64) Part {
    struct Items {
      uint32_t begin = 0;
      uint32_t end = 0;
    };
    std::atomic<Items> left;
    std::atomic<bool> asleep = false;  // Of the part's thread.
  };

  void Share(size_t items, size_t pages, const Work& work) override;
  void StartThreads(size_t workers);
  // False if no item was left.
  bool TakeItems(size_t worker);
  void Help(size_t worker);

  size_t count_;
  const bool spins_;  // With two cores, the second is needed for other work at once.
  bool contended_ = false;
  std::vector<std::thread> threads_;
  std::array<Part, kMost> parts_;
  const Work* work_ = nullptr;  // A thread reads it only after it has taken an item.
  alignas(64) std::atomic<size_t> unfinished_ = 0;
  std::atomic<bool> quit_ = false;
};

}  // namespace farheap
