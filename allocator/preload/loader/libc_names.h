#pragma once

// dlsym on libc's own handle, and a library loaded with RTLD_DEEPBIND, find a name in libc's symbol table
// without looking at the preload's.

namespace farheap {

// Makes libc's table give the preload's function for each name that the preload exports. False if the kernel
// refuses. There must be no second thread yet.
bool LeadLibcNamesToPreload();

// The function that libc's table gave before that, or null.
void* FindInLibc(const char* name);

// A library that means to patch libc's munmap or madvise now patches the preload's entry for it. This lets it
// hear of libc's own calls too, which free thread stacks.
void PassLibcCallsToPatches();

}  // namespace farheap
