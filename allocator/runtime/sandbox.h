#pragma once

// A program may confine itself with seccomp to the calls that it makes natively. farheap's other calls on the
// program's threads would then kill it, so farheap does without them.

#include <cstdint>
#include <string_view>

#include "common/arch/raw_syscall.h"

namespace farheap {

// What farheap does on the program's threads, and glibc's heap may never do.
enum class ExtraCall : uint8_t {
  kBlockSignals,
  kSleep,
  kYield,
  kFutex,
  kGetPid,
  kProbeMapping,
  kUnlock,
  kDiscard,
  kAdviseFar,  // The advice that a mapping needs before it can be far.
  kOtherAdvice,
  kMovePages,
  kOpenLog,
  kAccess,
  kWrite,
};

bool MayCall(ExtraCall call);

// For all threads, since nothing says which of them have the filter or will inherit it.
void Forbid(ExtraCall call);

// The calling thread is in seccomp's strict mode, where it may only read, write and exit.
void NoteStrictMode();
bool InStrictMode();

// Writes a whole line to stderr, and ends the process with farheap's own failure status.
[[noreturn]] void StopProcess(std::string_view line);

}  // namespace farheap
