#pragma once

// A library that only some jobs need is loaded by the first call of one of its functions. If it is missing,
// that call ends the process.

#include "common/base/result.h"

namespace farheap {

// Loads it now, for a caller that can do without it. The build defines FARHEAP_LIBNAME as the name for
// libNAME.
Status LoadLibrary(const char* name);

}  // namespace farheap
