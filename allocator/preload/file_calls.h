#pragma once

#include "allocator/runtime/mapping_call.h"

namespace farheap {

// Looks libc's functions up now, because a signal handler may be the first to call one.
void FindFileFunctions();

// What syscall() does for the calls that open, receive or change a descriptor.
long CallOnDescriptor(long number, const Arguments& arguments);

}  // namespace farheap
