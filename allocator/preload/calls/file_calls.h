#pragma once

#include "allocator/preload/loader/next.h"

namespace farheap {

// What syscall() does for the calls that open, receive or change a descriptor.
long CallOnDescriptor(long number, const Arguments& arguments, Onward& onward);

}  // namespace farheap
