#pragma once

// Tells the heap's blocks from those of another allocator in the process.

#include <cstddef>

namespace farheap {

// Starts the record. Call it before the heap maps anything. False if there is no room for it.
bool RecordOwnedPages();

// The heap has mapped or unmapped these pages. False if there is no room to record that.
bool SetOwned(const void* address, size_t size, bool owned);

// Needs the record to have been started.
bool HeapOwns(const void* block);

}  // namespace farheap
