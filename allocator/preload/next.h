#pragma once

#include <dlfcn.h>

#include <atomic>

namespace farheap {

// The function that the preload's own of this name hides. The first call may allocate.
template <typename Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}

  Function* get() {
    if (found_.load(std::memory_order_relaxed) == nullptr)
      found_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    return found_.load(std::memory_order_relaxed);
  }

 private:
  const char* name_;
  std::atomic<Function*> found_ = nullptr;
};

}  // namespace farheap
