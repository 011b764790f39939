#pragma once

namespace farheap {

// Being first in the loader's order is not enough to get every call of malloc: RTLD_DEEPBIND and dlsym skip
// the preload, and other allocators have C++ operators and names of their own. This leads those to the
// preload too. Call it once, before the heap's first block and while there is one thread. False if the kernel
// refuses.
bool LeadAllToOneHeap();

}  // namespace farheap
