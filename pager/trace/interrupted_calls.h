#pragma once

// What a stop does to a system call. The kernel treats a stop as a signal: a call that waits gives up, and
// returns what it has done so far.

#include <sys/types.h>

#include <vector>

#include "common/os/proc_files.h"
#include "pager/trace/process_memory.h"

namespace farheap {

// From the least to the greatest.
enum class HarmOfStop : uint8_t {
  kNone,
  kTimeoutRestarts,
  kRunning,  // It may be in any call by the time that it stops.
  kUnsafe,   // It waits in a call that is not known to resume.
};

HarmOfStop JudgeStop(pid_t pid, pid_t tid);

// Whether a stop makes the call fail with EINTR although it has done nothing.
bool FailsWithoutEffect(long call);

// A call that does a part of what another has left undone.
struct Continuation {
  long number;
  std::array<uint64_t, 6> arguments;
  long full_result;  // With any other result, the continuations after it are not made.
};

// The calls that complete `call`, if a stop may be why it has returned `result`. Their results add to that.
std::vector<Continuation> ContinuationsOf(pid_t pid, pid_t tid, const SystemCallState& call, long result,
                                          const ProcessMemory& memory);

}  // namespace farheap
