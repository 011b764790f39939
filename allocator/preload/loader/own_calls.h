#pragma once

namespace farheap {

// Binds the preload's calls of libc to libc's own functions. A library that replaces one, as faketime does
// clock_gettime, may allocate in it, and the heap would then wait for itself.
void BindOwnCallsToLibc();

}  // namespace farheap
