#pragma once

// What the heap keeps for each thread. It would not fit into static thread-local storage, of which glibc has
// little to spare for a library that is loaded late or beside an audit library. Dynamic thread-local storage
// comes from malloc. So a thread keeps only a pointer to its state.

#include <cstddef>

#include "pager/protocol/text_buffer.h"

extern "C" {
#include "allocator/heap/jemalloc/state_hooks.h"
}

namespace farheap {

struct ThreadState {
  alignas(64) std::byte jemalloc[kJemallocStateBytes];
  TextBuffer<320> last_error;
};

// The calling thread's. It lasts until the thread has ended.
ThreadState& ThisThreadState();

// Each library defines this. It is called before a thread first uses the heap, and must not use it.
void BeforeFirstUseOfHeap();

}  // namespace farheap
