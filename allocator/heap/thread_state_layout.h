#pragma once

// What detach_tls, the stubs and thread_state.cc agree on. These are macros so that the assembler can read
// them.

// The room for jemalloc's state.
#define FARHEAP_STATE_BYTES 2688
#define FARHEAP_STATE_ALIGNMENT 64

// One byte of the state says which phase it is in. That byte is found by its first value, which no other has.
// Up to the second value, jemalloc has the state in its lists.
#define FARHEAP_PHASE_UNINITIALIZED 6
#define FARHEAP_PHASE_LAST_LISTED 2

// The distance from one stub to the next.
#define FARHEAP_STUB_BYTES 64
