#include "allocator/runtime/advice.h"

#include <sys/mman.h>

#include <span>

#include "allocator/runtime/mappings.h"

namespace farheap {
namespace {

constexpr int kAdviceDontNeedLocked = 24;
constexpr int kAdviceCollapse = 25;

long AdviseKernel(ByteRange addresses, int advice) {
  return RawSyscall(SYS_madvise, addresses.begin, addresses.size(), advice);
}

// Fails if the address is not aligned or the kernel does not know the advice. Changes nothing.
long Validate(void* address, int advice) { return RawSyscall(SYS_madvise, address, 0, advice); }

// madvise does all that it can before it reports a hole.
bool Applied(long result) { return result == 0 || result == -ENOMEM; }

// Does what madvise does, one far or other part at a time, by `advise(part, far)`. The kernel stops at the
// first mapping that refuses and does not say which, so this is how to know what has taken effect.
template <typename Advise>
long InParts(void* address, size_t size, int advice, Advise advise) {
  ByteRange rest = PagesAround(address, size);
  if (this_process.FarBytes(rest) == 0) return RawSyscall(SYS_madvise, address, size, advice);
  long result = Validate(address, advice);
  while (!rest.empty() && Applied(result)) {
    const ByteRange part = this_process.ranges().FirstRun(rest);
    if (const long outcome = advise(part, this_process.ranges().At(part.begin).far); outcome != 0)
      result = outcome;
    rest.begin = part.end;
  }
  return result;
}

long AdviseOnForks(void* address, size_t size, int advice) {
  const bool wiping = advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK;
  const bool on = advice == MADV_WIPEONFORK || advice == MADV_DONTFORK;
  const RequestKind wipe = on ? RequestKind::kWipeOnFork : RequestKind::kKeepOnFork;
  const RequestKind omit = on ? RequestKind::kDontFork : RequestKind::kDoFork;
  const ProcessLock lock;
  return InParts(address, size, advice, [&](ByteRange part, bool far) {
    // With no way to tell the pager, a grandchild would get the wrong bytes.
    if (far && this_process.agentless() && advice != MADV_DONTFORK) return this_process.RefuseWithoutAgent();
    const long result = AdviseKernel(part, advice);
    if (!far || !Applied(result)) return result;
    this_process.ChangeFar(part,
                           [&](Traits& traits) { (wiping ? traits.wipe_on_fork : traits.dont_fork) = on; });
    if (on) NoteAlteration(part);
    this_process.link().Ask(wiping ? wipe : omit, part);
    this_process.HideFromForks(part);
    return result;
  });
}

long Discard(void* address, size_t size, int advice, Caller caller) {
  MappingCall call;
  const auto discard = [&](long start, size_t bytes, int how) {
    return call.Make(caller, SYS_madvise, {start, SyscallWord(bytes), how});
  };
  const ByteRange addresses = PagesAround(address, size);
  // After MADV_FREE a page stays, and later writes to it go unseen.
  const bool unseen = advice == MADV_FREE && this_process.attached() && this_process.FarBytes(addresses) > 0;
  const long result =
      !unseen ? discard(SyscallWord(address), size, advice)
              : InParts(address, size, advice, [&](ByteRange part, bool far) {
                  return discard(SyscallWord(part.begin), part.size(), far ? MADV_DONTNEED : advice);
                });
  if (Applied(result)) this_process.ChangeFar(addresses, [](Traits& traits) { traits.stack = false; });
  return result;
}

long InstallGuard(void* address, size_t size) {
  ByteRange guarded = PagesAround(address, size);
  if (const long invalid = Validate(address, kAdviceGuardInstall); invalid != 0) return invalid;
  const MappingCall call;
  if (this_process.agentless() && this_process.FarBytes(guarded) > 0)
    return this_process.RefuseWithoutAgent();
  const long result = RawSyscall(SYS_madvise, address, size, kAdviceGuardInstall);
  // The kernel has stopped at the first mapping that refuses, and does not say which.
  for (uint64_t at = guarded.begin; !Applied(result) && at < guarded.end; at += kPageSize) {
    if (!Applied(AdviseKernel({at, at + kPageSize}, kAdviceGuardInstall))) guarded.end = at;
  }
  this_process.ChangeFar(guarded, [](Traits& traits) { traits.guard = true; });
  NoteAlteration(guarded);
  this_process.ranges().ForEach(guarded, [](ByteRange part, Traits) { this_process.ReportGuard(part); });
  return result;
}

long RemoveGuard(void* address, size_t size) {
  if (const long invalid = Validate(address, kAdviceGuardRemove); invalid != 0) return invalid;
  const ByteRange addresses = PagesAround(address, size);
  const ProcessLock lock;
  this_process.ChangeFar(addresses, [](Traits& traits) { traits.guard = false; });
  const long result = RawSyscall(SYS_madvise, address, size, kAdviceGuardRemove);
  if (Applied(result)) this_process.AskOfFarParts(RequestKind::kUnguard, addresses);
  return result;
}

// For advice that the kernel is free to ignore, and that far memory must not get.
long AdviseAllButFar(void* address, size_t size, int advice) {
  const ProcessLock lock;
  return InParts(address, size, advice, [&](ByteRange part, bool far) {
    return far && this_process.MayPage() ? 0 : AdviseKernel(part, advice);
  });
}

long Hint(void* address, size_t size, int advice, RequestKind kind) {
  const long result = RawSyscall(SYS_madvise, address, size, advice);
  if (!Applied(result) || this_process.link().channel() == nullptr) return result;
  const ProcessLock lock;
  this_process.AskOfFarParts(kind, PagesAround(address, size));
  return result;
}

}  // namespace

long Advise(void* address, size_t size, int advice, Caller caller) {
  switch (advice) {
    case MADV_DONTFORK:
    case MADV_DOFORK:
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK:
      return AdviseOnForks(address, size, advice);
    case MADV_DONTNEED:
    case MADV_FREE:
    case MADV_REMOVE:
    case kAdviceDontNeedLocked:
      return Discard(address, size, advice, caller);
    case kAdviceGuardInstall:
      return InstallGuard(address, size);
    case kAdviceGuardRemove:
      return RemoveGuard(address, size);
    case MADV_MERGEABLE:
    case MADV_HUGEPAGE:
      return AdviseAllButFar(address, size, advice);
    case MADV_WILLNEED:
      return Hint(address, size, advice, RequestKind::kPrefetch);
    case MADV_PAGEOUT:
      return Hint(address, size, advice, RequestKind::kEvict);
    default:
      return RawSyscall(SYS_madvise, address, size, advice);
  }
}

bool KeepsContents(int advice) {
  return advice == MADV_COLD || advice == MADV_PAGEOUT || advice == MADV_WILLNEED ||
         advice == kAdviceCollapse;
}

long AdviseProcess(int pidfd, const iovec* ranges, size_t count, int advice, unsigned flags) {
  const auto call = [&](int target, size_t length) {
    return RawSyscall(SYS_process_madvise, target, ranges, length, advice, flags);
  };
  if (KeepsContents(advice)) return call(pidfd, count);
  // The kernel checks the list before the descriptor, and then whether the descriptor is the caller's own.
  if (const long error = call(-1, count); error != -EBADF) return error;
  if (const long error = call(pidfd, 0); error != 0) return error;
  long done = 0;
  for (const iovec& range : std::span(ranges, count)) {
    const long error = Advise(range.iov_base, range.iov_len, advice, Caller::kSyscall);
    if (error != 0) return done > 0 ? done : error;
    done += static_cast<long>(range.iov_len);
  }
  return done;
}

long SetMemoryMerge(const Arguments& a) {
  const ProcessLock lock;
  if (this_process.agentless() && a[1] != 0) return this_process.RefuseWithoutAgent();
  // No page may be taken for clean while it could have been merged.
  this_process.link().Ask(RequestKind::kPause);
  const long result = RawSyscall(SYS_prctl, a[0], a[1], a[2], a[3], a[4]);
  if (result == 0 && a[1] != 0 && this_process.attached()) {
    this_process.link().ForbidMerging();
    this_process.ranges().ForEach(kAllBytes,
                                  [](ByteRange part, Traits) { AdviseKernel(part, MADV_UNMERGEABLE); });
    this_process.link().Ask(RequestKind::kMarkDirty);
  }
  this_process.link().Ask(RequestKind::kResume);
  return result;
}

}  // namespace farheap
