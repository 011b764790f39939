#pragma once

namespace farheap {

// For --fetch-before-dump. The kernel writes far pages to a core dump as zeros, so from now on a signal that
// would dump core first brings them home. The program still sees the signal's default action.
void FetchBeforeDumps();

}  // namespace farheap
