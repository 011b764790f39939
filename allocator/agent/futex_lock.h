#pragma once

#include <linux/futex.h>

#include <atomic>
#include <cerrno>
#include <ctime>

#include "common/arch/raw_syscall.h"

namespace farheap {

// A mutex that needs no libc and no thread-local storage. All zeros is unlocked.
class FutexLock {
 public:
  // With a timeout, gives up once a single wait has lasted that long.
  bool Lock(const timespec* timeout = nullptr) {
    if (TryLock()) return true;
    while (word_.exchange(kContended) != kFree) {
      if (RawSyscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, kContended, timeout) == -ETIMEDOUT) return false;
    }
    return true;
  }

  bool TryLock() {
    uint32_t expected = kFree;
    return word_.compare_exchange_strong(expected, kHeld);
  }

  // Without `wake`, a waiter sleeps until its timeout.
  void Unlock(bool wake = true) {
    if (word_.exchange(kFree) == kContended && wake) RawSyscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kContended = 2;

  std::atomic<uint32_t> word_ = kFree;
};

}  // namespace farheap
