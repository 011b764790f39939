#pragma once

// Moves pages from one block of the heap to another by reference, so that far pages stay where they are.

#include <cstddef>

namespace farheap {

struct HeapMove {
  // How much has moved, from the start. That part of the source is still mapped, and holds zeros.
  size_t bytes = 0;
  // The kernel failed a move, and may have unmapped some of the rest of the target first. Another thread may
  // have mapped those addresses since, so nobody may use or free the target's rest again.
  bool target_spoiled = false;
};

// Moves as much as it can and is worth while, which may be nothing. Both ranges are whole pages, and the page
// after the source is mapped.
HeapMove MoveHeapPages(void* from, void* to, size_t size);

// Each move splits the kernel's mappings, of which a process may have only so many. This joins them again, in
// whole pages whose contents are no longer needed. `flags` are those that the heap maps with. False if it has
// spoiled the range, as a move can.
bool JoinHeapMappings(void* address, size_t size, int flags);

}  // namespace farheap
