#include "allocator/runtime/sandbox.h"

#include <unistd.h>

#include <atomic>

#include "pager/protocol/channel.h"

namespace farheap {
namespace {

constinit std::atomic<uint32_t> forbidden = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool strict = false;

uint32_t Bit(ExtraCall call) { return 1U << static_cast<uint32_t>(call); }

}  // namespace

bool MayCall(ExtraCall call) {
  return strict ? call == ExtraCall::kWrite : (forbidden.load(std::memory_order_relaxed) & Bit(call)) == 0;
}

void Forbid(ExtraCall call) { forbidden |= Bit(call); }

void NoteStrictMode() { strict = true; }
bool InStrictMode() { return strict; }

void StopProcess(std::string_view line) {
  if (MayCall(ExtraCall::kWrite)) RawSyscall(SYS_write, STDERR_FILENO, line.data(), line.size());
  while (true) RawSyscall(SYS_exit_group, kOwnFailureStatus);
}

}  // namespace farheap
