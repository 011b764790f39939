// jemalloc's system calls, other than those for memory. It makes them with its locks held, so they must not
// reach a library that could allocate.

#include "allocator/heap/jemalloc.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/sandbox.h"

long farheap_je_syscall(long number, long first, long second, long third) {
  return farheap::WithErrno(farheap::RawSyscall(number, first, second, third));
}

int farheap_je_sched_yield() {
  if (farheap::MayCall(farheap::ExtraCall::kYield)) farheap::RawSyscall(SYS_sched_yield);
  return 0;
}
