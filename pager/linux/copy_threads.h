#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "pager/core/ports.h"

namespace farheap {

// Threads that share the kernel's work of installing a batch of pages. The caller works with them and
// returns only when all are done, so no event is read while a copy is under way.
class CopyThreads {
 public:
  // Even a second core pays, since a program that waits for a long run leaves its own idle.
  static size_t SizeForThisHost();

  explicit CopyThreads(size_t helpers);
  CopyThreads(const CopyThreads&) = delete;
  CopyThreads& operator=(const CopyThreads&) = delete;
  ~CopyThreads();

  void ForEach(std::span<Copy> copies, const std::function<void(Copy&)>& fill);

 private:
  static constexpr int kQuit = -1;

  void Work();
  void Help();

  const std::function<void(Copy&)>* fill_ = nullptr;
  std::span<Copy> copies_;
  std::atomic<int> unclaimed_ = 0;
  std::atomic<size_t> unfinished_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace farheap
