#include "allocator/runtime/services.h"

#include <sys/mman.h>

#include "allocator/runtime/advice.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {
namespace {

long MapAnonymous(void* address, size_t size, int protection, int flags) {
  EnsureJob();
  return Map(address, size, protection, flags, -1, 0, Caller::kHeap);
}

// The heap unmaps only what it has never handed out, so no hook needs to hear of it.
long UnmapUnused(void* address, size_t size) { return Unmap(address, size, Caller::kSyscall); }

long AdviseForHeap(void* address, size_t size, int advice) {
  if (!MayCall(advice == MADV_DONTNEED ? ExtraCall::kDiscard : ExtraCall::kOtherAdvice)) return -EPERM;
  return Advise(address, size, advice, Caller::kHeap);
}

bool Attach(Reason& reason) {
  EnsureJob();
  const ProcessLock lock;
  return this_process.Attach(reason);
}

int Ask(RequestKind kind, const void* address, size_t size, JobCounts* counts) {
  const ByteRange addresses = PagesAround(address, size);
  JobCounts answer{};
  int error = EINVAL;
  {
    const ProcessLock lock;
    if (size == 0 || (addresses.size() >= size && !addresses.empty() &&
                      this_process.FarBytes(addresses) == addresses.size())) {
      error = this_process.link().Ask(kind, size == 0 ? ByteRange{} : addresses);
    }
    if (error == 0) answer = this_process.link().channel()->mailbox.counts;
  }
  // It may be far memory, which is never touched under the lock.
  if (counts != nullptr) *counts = answer;
  return error;
}

uint64_t IdleHeapLimit() {
  const AgentChannel* channel = this_process.link().channel();
  return channel != nullptr ? channel->idle_heap_limit.load(std::memory_order_relaxed) : 0;
}

}  // namespace

constinit const Services kOwnServices = {MapAnonymous,  UnmapUnused,     AdviseForHeap, Attach,
                                         Ask,           IdleHeapLimit,   HeapAltered,   RestoreHeap,
                                         MoveHeapPages, JoinHeapMappings};

void WatchForks(int (*register_handlers)(void (*)(), void (*)(), void (*)())) {
  register_handlers([] { this_process.BeforeFork(); }, [] { this_process.AfterForkInParent(); },
                    [] { this_process.AfterForkInChild(Process::Child::kOfLibc); });
}

}  // namespace farheap
