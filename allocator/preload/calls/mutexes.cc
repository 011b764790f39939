// The kernel writes to robust and priority-inheriting mutexes without waiting for the pager.

#include <pthread.h>

#include "allocator/preload/loader/next.h"
#include "allocator/runtime/mappings.h"

namespace {

constinit farheap::Next<int(pthread_mutex_t*, const pthread_mutexattr_t*)> next_init("pthread_mutex_init");

bool KernelWrites(const pthread_mutexattr_t& attributes) {
  int protocol = PTHREAD_PRIO_NONE;
  int robustness = PTHREAD_MUTEX_STALLED;
  pthread_mutexattr_getprotocol(&attributes, &protocol);
  pthread_mutexattr_getrobust(&attributes, &robustness);
  return protocol == PTHREAD_PRIO_INHERIT || robustness == PTHREAD_MUTEX_ROBUST;
}

}  // namespace

extern "C" int pthread_mutex_init(pthread_mutex_t* mutex, const pthread_mutexattr_t* attributes) noexcept {
  if (attributes != nullptr && KernelWrites(*attributes))
    farheap::KeepAsStack(mutex, sizeof(pthread_mutex_t));
  return next_init.get()(mutex, attributes);
}
