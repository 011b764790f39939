#pragma once

#include <atomic>
#include <cerrno>
#include <utility>

#include "allocator/preload/loader/libc_names.h"
#include "allocator/preload/loader/loaded_object.h"
#include "allocator/runtime/mapping_call.h"

namespace farheap {

// The function that the preload's own of this name hides. Finding it is safe in malloc and in a signal
// handler.
template <typename Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}

  Function* get() {
    if (found_.load(std::memory_order_acquire) == nullptr) Find();
    return found_.load(std::memory_order_relaxed);
  }

  // Whether it is another library's than libc.
  bool replaced() { return get() != nullptr && replaced_.load(std::memory_order_relaxed); }

 private:
  void Find() {
    for (const link_map* map = LoadedObject::Preload()->l_next; map != nullptr; map = map->l_next) {
      void* function = map == LoadedObject::Libc() ? FindInLibc(name_) : LoadedObject(*map).Find(name_);
      if (function == nullptr) continue;
      replaced_ = map != LoadedObject::Libc();
      found_ = reinterpret_cast<Function*>(function);
      return;
    }
  }

  const char* name_;
  std::atomic<Function*> found_ = nullptr;
  std::atomic<bool> replaced_ = false;
};

// The way on for a function that is a plain system call: through the library that replaces it after the
// preload, or else straight to the kernel. That library may allocate, so the caller must not hold the
// process's lock.
class Onward {
 public:
  enum class Form : uint8_t {
    kReturnsInt,
    kReturnsLong,
    kTakesNumber,  // As syscall does.
  };

  explicit constexpr Onward(const char* name, Form form = Form::kReturnsInt) : next_(name), form_(form) {}

  bool replaced() { return next_.replaced(); }

  // Returns what the system call does, and leaves errno alone.
  long operator()(long number, const Arguments& a) {
    if (!replaced()) return RawSyscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    const int saved_errno = errno;
    long result = form_ == Form::kTakesNumber ? next_.get()(number, a[0], a[1], a[2], a[3], a[4], a[5])
                                              : next_.get()(a[0], a[1], a[2], a[3], a[4], a[5]);
    if (form_ == Form::kReturnsInt) result = static_cast<int>(result);
    const int error = std::exchange(errno, saved_errno);
    return result == -1 ? -error : result;
  }

 private:
  Next<long(long, ...)> next_;
  Form form_;
};

}  // namespace farheap
