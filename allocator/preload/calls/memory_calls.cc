// libc's mapping functions.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cstdarg>
#include <utility>

#include "allocator/preload/loader/next.h"
#include "allocator/runtime/advice.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/remote_writes.h"
#include "allocator/runtime/services.h"

using farheap::Caller;
using farheap::Onward;
using farheap::SyscallWord;
using farheap::WithErrno;

namespace {

constinit farheap::Next<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)> next_pthread_create(
    "pthread_create");

constinit Onward onward_mmap64("mmap64", Onward::Form::kReturnsLong);
constinit Onward onward_mprotect("mprotect");
constinit Onward onward_pkey_mprotect("pkey_mprotect");
constinit Onward onward_madvise("madvise");
constinit Onward onward_shmat("shmat", Onward::Form::kReturnsLong);
constinit Onward onward_mlock("mlock");
constinit Onward onward_mlock2("mlock2");
constinit Onward onward_process_madvise("process_madvise", Onward::Form::kReturnsLong);
constinit Onward onward_process_vm_writev("process_vm_writev", Onward::Form::kReturnsLong);
constinit farheap::Next<int(void*, size_t, int)> next_posix_madvise("posix_madvise");

bool HasFarMemory(const void* address, size_t size) {
  const farheap::ProcessLock lock;
  return farheap::this_process.FarBytes(farheap::PagesAround(address, size)) > 0;
}

// A call that changes far memory is made under the process's lock, where no other library's code may run.
bool MayPassOn(Onward& onward, const void* address, size_t size) {
  return onward.replaced() && !HasFarMemory(address, size);
}

int Outcome(long result) { return static_cast<int>(WithErrno(result)); }
void* Address(long result) { return reinterpret_cast<void*>(WithErrno(result)); }

}  // namespace

extern "C" {

void* __sbrk(intptr_t change);  // NOLINT(bugprone-reserved-identifier): the C library's other name for it.

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  farheap::EnsureJob();
  return Address(farheap::Map(address, size, protection, flags, fd, offset, Caller::kProgram));
}

void* mmap64(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  // A mapping that is not far, and replaces none, needs no record.
  if (onward_mmap64.replaced() && (flags & (MAP_ANONYMOUS | MAP_FIXED)) == 0)
    return Address(
        onward_mmap64(SYS_mmap, {SyscallWord(address), SyscallWord(size), protection, flags, fd, offset}));
  return mmap(address, size, protection, flags, fd, offset);
}

void* mremap(void* address, size_t old_size, size_t new_size, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  return Address(farheap::Remap(address, old_size, new_size, flags, target, Caller::kProgram));
}

int munmap(void* address, size_t size) noexcept {
  return Outcome(farheap::Unmap(address, size, Caller::kProgram));
}
int madvise(void* address, size_t size, int advice) noexcept {
  if (MayPassOn(onward_madvise, address, size))
    return Outcome(onward_madvise(SYS_madvise, {SyscallWord(address), SyscallWord(size), advice}));
  return Outcome(farheap::Advise(address, size, advice, Caller::kProgram));
}
int posix_madvise(void* address, size_t size, int advice) noexcept {
  if (next_posix_madvise.replaced() && !HasFarMemory(address, size))
    return next_posix_madvise.get()(address, size, advice);
  if (advice == POSIX_MADV_DONTNEED) return 0;
  return static_cast<int>(-farheap::Advise(address, size, advice, Caller::kSyscall));
}
ssize_t process_madvise(int pidfd, const iovec* ranges, size_t count, int advice, unsigned flags) noexcept {
  if (farheap::KeepsContents(advice)) {
    return WithErrno(onward_process_madvise(SYS_process_madvise,
                                            {pidfd, SyscallWord(ranges), SyscallWord(count), advice, flags}));
  }
  return WithErrno(farheap::AdviseProcess(pidfd, ranges, count, advice, flags));
}
void* shmat(int segment, const void* address, int flags) noexcept {
  if ((flags & SHM_REMAP) == 0)
    return Address(onward_shmat(SYS_shmat, {segment, SyscallWord(address), flags}));
  return Address(farheap::AttachShared(segment, address, flags));
}
int mlock(const void* address, size_t size) noexcept {
  farheap::BeforeLocking(reinterpret_cast<uintptr_t>(address), size);
  return Outcome(onward_mlock(SYS_mlock, {SyscallWord(address), SyscallWord(size)}));
}
int mlock2(const void* address, size_t size, unsigned flags) noexcept {
  farheap::BeforeLocking(reinterpret_cast<uintptr_t>(address), size);
  return Outcome(
      onward_mlock2(flags == 0 ? SYS_mlock : SYS_mlock2, {SyscallWord(address), SyscallWord(size), flags}));
}
int mlockall(int flags) noexcept { return Outcome(farheap::LockAll(flags)); }
int munlockall() noexcept { return Outcome(farheap::UnlockAll()); }

ssize_t process_vm_writev(pid_t pid, const iovec* local, unsigned long local_count, const iovec* remote,
                          unsigned long remote_count, unsigned long flags) noexcept {
  farheap::EnsureJob();
  const farheap::RemoteWrite write(remote, remote_count);
  return WithErrno(onward_process_vm_writev(
      SYS_process_vm_writev, {pid, SyscallWord(local), SyscallWord(local_count), SyscallWord(remote),
                              SyscallWord(remote_count), SyscallWord(flags)}));
}

int mprotect(void* address, size_t size, int protection) noexcept {
  // A library that has patched code protects it again.
  farheap::PassLibcCallsToPatches();
  if (MayPassOn(onward_mprotect, address, size))
    return Outcome(onward_mprotect(SYS_mprotect, {SyscallWord(address), SyscallWord(size), protection}));
  return Outcome(farheap::Protect(address, size, protection, -1));
}

int pkey_mprotect(void* address, size_t size, int protection, int key) noexcept {
  if (MayPassOn(onward_pkey_mprotect, address, size)) {
    return Outcome(
        onward_pkey_mprotect(SYS_pkey_mprotect, {SyscallWord(address), SyscallWord(size), protection, key}));
  }
  return Outcome(farheap::Protect(address, size, protection, key));
}

void* sbrk(intptr_t change) noexcept {
  const farheap::MappingCall call;
  // Natively glibc's heap lies below the break, and some programs touch it.
  static bool padded = false;
  if (!std::exchange(padded, true)) __sbrk(farheap::kPageSize);
  if (change < 0) {
    const auto end = reinterpret_cast<intptr_t>(__sbrk(0));
    farheap::MappingCall::Announce(SYS_munmap, {end + change, -change});
  }
  void* before = __sbrk(change);
  const auto start = reinterpret_cast<intptr_t>(before);
  if (start != -1) farheap::NoteBreak(static_cast<uintptr_t>(start), static_cast<uintptr_t>(start + change));
  if (start == -1 && change < 0)
    farheap::NoteRefusal(
        farheap::PagesAround(static_cast<char*>(__sbrk(0)) + change, static_cast<size_t>(-change)));
  return before;
}

int brk(void* end) noexcept {
  const intptr_t change = reinterpret_cast<intptr_t>(end) - reinterpret_cast<intptr_t>(sbrk(0));
  return end != nullptr && reinterpret_cast<intptr_t>(sbrk(change)) == -1 ? -1 : 0;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                   void* argument) noexcept {
  void* stack = nullptr;
  size_t size = 0;
  // With no stack of the caller's, the one reported ends at address zero.
  if (attributes != nullptr && pthread_attr_getstack(attributes, &stack, &size) == 0 &&
      reinterpret_cast<uintptr_t>(stack) + size != 0) {
    farheap::KeepAsStack(stack, size);
  }
  farheap::PassLibcCallsToPatches();
  return next_pthread_create.get()(thread, attributes, run, argument);
}
}
