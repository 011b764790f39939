#pragma once

// Functions that take the place of another allocator's, under that allocator's names. The preload does not
// export them: a program would take them for a sign of that allocator, and they would hide libstdc++'s
// operators, which call whatever the program has replaced. Each call here needs the allocator's
// WritableTables.

#include "allocator/preload/loader/loaded_object.h"

namespace farheap {

// The functions of libc's heap, under all of their names.
void InstallLibcStandIns(const LoadedObject& allocator);

// What else an allocator may have that the preload has too, or that libc builds on realloc.
void InstallAllocatorStandIns(const LoadedObject& allocator);

// Every form of new and delete.
void InstallOperatorStandIns(const LoadedObject& allocator);

// The functions of tcmalloc and mimalloc that may be given a block from malloc. They need AdoptForeignHeap.
void InstallForeignStandIns(const LoadedObject& allocator);

}  // namespace farheap
