#include "allocator/runtime/mappings.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <utility>

#include "allocator/runtime/advice.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {
namespace {

// mlockall(MCL_FUTURE) is in force, so new mappings come with their pages.
bool locking_future = false;
std::atomic<bool> heap_altered = false;

ByteRange Addresses(long address, size_t size) { return PagesAround(reinterpret_cast<void*>(address), size); }

bool CanBeFar(int flags) {
  constexpr int kStaysLocal = MAP_GROWSDOWN | MAP_HUGETLB | MAP_LOCKED;
  return (flags & (MAP_TYPE | MAP_ANONYMOUS | kStaysLocal)) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

// On this processor writable means readable, but the kernel evicts only what is marked so.
int Readable(int protection) { return (protection & PROT_WRITE) != 0 ? protection | PROT_READ : protection; }

// Marks what a call is about to unmap. While a hook runs, another thread may map the same addresses again,
// and that takes the mark away.
void MarkUnmapping(ByteRange addresses, bool on) {
  this_process.ChangeFar(addresses, [&](Traits& traits) { traits.unmapping = on; });
}

void ForgetMarked(ByteRange addresses) {
  this_process.ChangeFar(addresses, [](Traits& traits) {
    if (traits.unmapping) traits = {};
  });
}

// `source` has the traits of `before`, as they were before the call.
void NoteRemap(const TraitMap& source, ByteRange before, ByteRange after, int flags) {
  TraitMap& ranges = this_process.ranges();
  const uint64_t kept = before.empty() ? 0 : std::min(before.size(), after.size());
  const Traits last = kept > 0 ? source.At(before.begin + kept - 1) : Traits{};
  ranges.Paste(source, {before.begin, before.begin + kept}, after.begin);
  if ((flags & MREMAP_DONTUNMAP) == 0) {
    ForgetMarked(before);
  } else {
    this_process.ChangeFar(before, [](Traits& traits) { traits.guard = traits.unmapping = false; });
  }
  const ByteRange grown{after.begin + kept, after.end};
  ranges.Assign(grown, {.far = last.far,
                        .dont_fork = last.dont_fork,
                        .wipe_on_fork = last.wipe_on_fork,
                        .reserved = last.reserved});
  const bool grew = !grown.empty() && last.far;
  const bool asked = grew && this_process.link().Ask(RequestKind::kGrown, grown) == 0;
  if (grew) this_process.ReportTraits(grown);
  // The pager cannot tell the order of two remaps whose events it reads together.
  if (!asked && after.begin != before.begin && this_process.attached() && this_process.FarBytes(after) > 0)
    this_process.link().CatchUp();
}

}  // namespace

ByteRange PagesAround(const void* address, size_t size) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  return {RoundDownToPage(start), size == 0 ? 0 : RoundUpToPage(start + size)};
}

long WithErrno(long result) {
  if (!SyscallFailed(result)) return result;
  errno = static_cast<int>(-result);
  return -1;
}

void NoteAlteration(ByteRange addresses) {
  this_process.ChangeFar(addresses, [](Traits& traits) {
    if (traits.heap) heap_altered = traits.altered = true;
  });
}

void NoteRefusal(ByteRange addresses) {
  if (this_process.FarBytes(addresses) == 0) return;
  if (this_process.agentless()) this_process.link().CatchUp();
  this_process.link().Ask(RequestKind::kUnmapRefused, addresses);
  if (!MayCall(ExtraCall::kProbeMapping)) return;
  // Some kernels unmap first and fail afterwards.
  this_process.ranges().Slice(addresses).ForEach(addresses, [](ByteRange part, Traits) {
    if (RawSyscall(SYS_msync, part.begin, kPageSize, MS_ASYNC) == -ENOMEM)
      this_process.ranges().Assign(part, {});
  });
}

long Map(void* address, size_t size, int protection, int flags, int fd, off_t offset, Caller caller) {
  const bool far = caller != Caller::kSyscall && CanBeFar(flags);
  const bool populate = far && (flags & MAP_POPULATE) != 0;
  const bool replaces = (flags & MAP_FIXED) != 0;
  if (far) {
    protection = Readable(protection);
    flags &= ~MAP_POPULATE;
    // From Linux 6.7 this keeps huge pages out, also before the process has attached.
    if (this_process.MayPage()) flags |= MAP_STACK;
  }
  long result = 0;
  bool populate_now = false;
  {
    MappingCall call;
    // A hook could turn a new mapping into a kind that must not be far.
    result = call.Make((replaces || !far) && caller == Caller::kProgram ? caller : Caller::kSyscall, SYS_mmap,
                       {SyscallWord(address), SyscallWord(size), protection, flags, fd, offset});
    if (SyscallFailed(result) && replaces) NoteRefusal(PagesAround(address, size));
    if (SyscallFailed(result)) return result;
    if (far) {
      this_process.Add(Addresses(result, size), locking_future,
                       {.heap = caller == Caller::kHeap, .reserved = protection == PROT_NONE});
    } else {
      this_process.ranges().Assign(Addresses(result, size), {});
    }
    // Pages beyond that would only be evicted again.
    populate_now =
        populate && (!this_process.attached() || size <= this_process.job().credentials().budget_bytes / 2);
  }
  if (populate_now && (protection & PROT_WRITE) != 0 && MayCall(ExtraCall::kOtherAdvice))
    RawSyscall(SYS_madvise, result, size, MADV_POPULATE_WRITE);
  return result;
}

long Unmap(void* address, size_t size, Caller caller) {
  const ByteRange addresses = PagesAround(address, size);
  MappingCall call;
  MarkUnmapping(addresses, true);
  const long result = call.Make(caller, SYS_munmap, {SyscallWord(address), SyscallWord(size)});
  if (call.recorded()) return result;
  if (result == 0) {
    ForgetMarked(addresses);
  } else {
    MarkUnmapping(addresses, false);
    NoteRefusal(addresses);
  }
  return result;
}

long Remap(void* address, size_t old_size, size_t new_size, int flags, void* target, Caller caller) {
  const ByteRange before = PagesAround(address, old_size);
  MappingCall call;
  // Growth raises no event, so the pager must have settled every unmap before it. It also could not tell
  // whether an unannounced discard came before a move.
  if (this_process.agentless()) this_process.link().CatchUp();
  if (this_process.has_unreported_holes() && new_size > old_size && this_process.FarBytes(before) > 0)
    return -ENOMEM;
  const TraitMap source = this_process.ranges().Slice(before);
  MarkUnmapping(before, true);
  const long result = call.Make(
      caller, SYS_mremap,
      {SyscallWord(address), SyscallWord(old_size), SyscallWord(new_size), flags, SyscallWord(target)});
  if (call.recorded()) return result;
  if (SyscallFailed(result)) {
    MarkUnmapping(before, false);
    NoteRefusal(before);
    if ((flags & MREMAP_FIXED) != 0) NoteRefusal(PagesAround(target, new_size));
    return result;
  }
  NoteRemap(source, before, Addresses(result, new_size), flags);
  this_process.AttachIfLarge();
  return result;
}

long Protect(void* address, size_t size, int protection, int key) {
  const ProcessLock lock;
  const ByteRange addresses = PagesAround(address, size);
  if (key > 0) uses_protection_keys = true;
  if (protection != PROT_NONE) this_process.Commit(addresses);
  AgentChannel* channel = this_process.link().channel();
  if (channel != nullptr && (protection & PROT_WRITE) == 0) ++channel->protections;
  const size_t far_bytes = this_process.FarBytes(addresses);
  if (far_bytes == addresses.size()) protection = Readable(protection);
  if (channel != nullptr && protection == PROT_NONE) channel->hidden_bytes += far_bytes;
  if (protection != (PROT_READ | PROT_WRITE)) NoteAlteration(addresses);
  if (key == -1) return RawSyscall(SYS_mprotect, address, size, protection);
  return RawSyscall(SYS_pkey_mprotect, address, size, protection, key);
}

void BeforeLocking(uintptr_t address, size_t size) {
  const ProcessLock lock;
  NoteAlteration(PagesAround(reinterpret_cast<void*>(address), size));
}

long AttachShared(int segment, const void* address, int flags) {
  shmid_ds about{};
  if ((flags & SHM_REMAP) == 0 || RawSyscall(SYS_shmctl, segment, IPC_STAT, &about) != 0) {
    return RawSyscall(SYS_shmat, segment, address, flags);
  }
  // This is the one way to replace a mapping that raises no event.
  const ProcessLock lock;
  this_process.link().Ask(RequestKind::kPause);
  const long result = RawSyscall(SYS_shmat, segment, address, flags);
  if (!SyscallFailed(result)) {
    this_process.ranges().Assign(Addresses(result, about.shm_segsz), {});
    this_process.link().Ask(RequestKind::kForget, Addresses(result, about.shm_segsz));
  }
  this_process.link().Ask(RequestKind::kResume);
  return result;
}

bool HeapAltered() { return heap_altered.load(std::memory_order_relaxed); }

void RestoreHeap(const void* address, size_t size) {
  const ByteRange addresses = PagesAround(address, size);
  bool altered = false;
  {
    const ProcessLock lock;
    this_process.ChangeFar(addresses, [&](Traits& traits) {
      altered = std::exchange(traits.altered, false) || altered;
      traits.stack = false;
    });
    if (altered) this_process.link().Ask(RequestKind::kUnpinStack, addresses);
  }
  if (!altered) return;
  void* start = reinterpret_cast<void*>(addresses.begin);
  Protect(start, addresses.size(), PROT_READ | PROT_WRITE, -1);
  if (MayCall(ExtraCall::kUnlock)) RawSyscall(SYS_munlock, start, addresses.size());
  if (!MayCall(ExtraCall::kOtherAdvice)) return;
  for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK, kAdviceGuardRemove})
    Advise(start, addresses.size(), advice, Caller::kHeap);
}

long LockAll(int flags) {
  const ProcessLock lock;
  // The call locks the agent's staging area too, and between locked mappings pages do move.
  this_process.link().Ask(RequestKind::kPause);
  const long result = RawSyscall(SYS_mlockall, flags);
  if (result == 0) locking_future = (flags & MCL_FUTURE) != 0;
  this_process.link().UnlockAgentMemory();
  this_process.link().Ask(RequestKind::kResume);
  return result;
}

long UnlockAll() {
  const ProcessLock lock;
  locking_future = false;
  const long result = RawSyscall(SYS_munlockall);
  this_process.link().Ask(RequestKind::kResume);
  return result;
}

void NoteBreak(uintptr_t before, uintptr_t after) {
  const ByteRange grown{RoundUpToPage(before), RoundUpToPage(after)};
  if (!grown.empty() && !locking_future) {
    if (this_process.MayPage() && MayCall(ExtraCall::kAdviseFar))
      RawSyscall(SYS_madvise, grown.begin, grown.size(), MADV_NOHUGEPAGE);
    this_process.Add(grown, false, {});
  }
  this_process.ranges().Assign({grown.end, grown.begin}, {});
}

void KeepAsStack(const void* address, size_t size) {
  const ByteRange addresses = PagesAround(address, size);
  const ProcessLock lock;
  this_process.ChangeFar(addresses, [](Traits& traits) { traits.stack = true; });
  NoteAlteration(addresses);
  this_process.AskOfFarParts(RequestKind::kPinStack, addresses);
}

}  // namespace farheap
