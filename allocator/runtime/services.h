#pragma once

#include "allocator/runtime/heap_moves.h"
#include "allocator/runtime/job.h"
#include "pager/protocol/channel.h"

namespace farheap {

// What libfarheap needs of the process's runtime. The preload exports its own table under kServicesSymbol,
// so that a program which uses both has one agent. The two may be of different releases, so a new member
// goes at the end and needs a new name.
struct Services {
  long (*map)(void* address, size_t size, int protection, int flags);
  long (*unmap)(void* address, size_t size);
  long (*advise)(void* address, size_t size, int advice);
  bool (*attach)(Reason& reason);
  // Returns 0 or an errno value: EINVAL if some of the memory is not far. `counts` may be null.
  int (*ask)(RequestKind kind, const void* address, size_t size, JobCounts* counts);
  // How much freed memory a heap should keep for reuse, or 0 for any amount.
  uint64_t (*idle_heap_limit)();
  bool (*heap_altered)();
  void (*restore)(const void* address, size_t size);
  HeapMove (*move)(void* from, void* to, size_t size);
  bool (*join)(void* address, size_t size, int flags);
};

inline constexpr char kServicesSymbol[] = "farheap_services_2";

// Those of the runtime that is linked into the caller's library.
extern const Services kOwnServices;

// Each library defines this: the preload finds or starts its job in it. Memory can be mapped before any
// constructor has run, so whatever may lead to attaching calls it first, without the lock.
void EnsureJob();

// Has libc's fork call the runtime. Handlers that are registered later may map memory.
void WatchForks(int (*register_handlers)(void (*)(), void (*)(), void (*)()));

}  // namespace farheap
