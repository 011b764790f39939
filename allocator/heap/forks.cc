// Takes jemalloc's locks around a fork when, and in the order in which, glibc takes those of its own heap.

#include <pthread.h>
#include <sys/single_threaded.h>

#include <utility>

#include "allocator/heap/jemalloc.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the C library's names.
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}
// NOLINTEND(bugprone-reserved-identifier)

namespace {

void (*lock_heap)() = nullptr;
void (*unlock_heap_in_parent)() = nullptr;
void (*unlock_heap_in_child)() = nullptr;

bool locked = false;

void BeforeFork() {
  // A lone thread may fork from a signal handler that interrupted malloc, so it takes no lock.
  if (__libc_single_threaded != 0) return;
  _IO_list_lock();  // Its holder may be waiting for a stream whose own holder is in malloc.
  lock_heap();
  locked = true;
}

void InParent() {
  if (!std::exchange(locked, false)) return;
  unlock_heap_in_parent();
  _IO_list_unlock();
}

void InChild() {
  if (!std::exchange(locked, false)) return;
  unlock_heap_in_child();
  _IO_list_resetlock();
}

}  // namespace

int farheap_je_pthread_atfork(void (*before)(), void (*parent)(), void (*child)()) {
  lock_heap = before;
  unlock_heap_in_parent = parent;
  unlock_heap_in_child = child;
  return pthread_atfork(BeforeFork, InParent, InChild);
}
