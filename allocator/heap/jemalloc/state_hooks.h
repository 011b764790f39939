#pragma once

// What jemalloc's C and thread_state.cc know of each other.

#include <stdbool.h>

enum { kJemallocStateBytes = 2688 };

// Null until the thread first uses the heap.
extern __thread void* farheap_thread_state __attribute__((tls_model("initial-exec"), visibility("hidden")));

// Gives the calling thread its state, and returns that.
__attribute__((cold)) void* farheap_make_thread_state(void);

void farheap_je_reset_state(void* state);

// Whether jemalloc still links to the state. That is so after a thread has ended without running its
// destructors, as by the exit system call.
bool farheap_je_lists_state(void* state);
