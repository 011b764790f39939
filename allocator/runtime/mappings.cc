#include "allocator/runtime/mappings.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <utility>

#include "allocator/runtime/process.h"

namespace farheap {
namespace {

constexpr int kAdviceDontNeedLocked = 24;
constexpr int kAdviceGuardInstall = 102;

// mlockall(MCL_FUTURE) is in force, so new mappings come with their pages.
bool locking_future = false;
std::atomic<bool> heap_altered = false;

Range Addresses(long address, size_t size) { return PagesAround(reinterpret_cast<void*>(address), size); }

bool CanBeFar(int flags) {
  constexpr int kStaysLocal = MAP_GROWSDOWN | MAP_HUGETLB | MAP_LOCKED;
  return (flags & (MAP_TYPE | MAP_ANONYMOUS | kStaysLocal)) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

// On this processor writable means readable, but the kernel evicts only what is marked so.
int Readable(int protection) { return (protection & PROT_WRITE) != 0 ? protection | PROT_READ : protection; }

template <typename Change>
void ChangeFar(Range addresses, Change change) {
  this_process.ranges().Update(addresses, [&](Traits& traits) {
    if (traits.far) change(traits);
  });
}

void NoteAlteration(Range addresses) {
  ChangeFar(addresses, [](Traits& traits) {
    if (traits.heap) heap_altered = traits.altered = true;
  });
}

void AskOfFarParts(RequestKind kind, Range addresses) {
  this_process.ranges().ForEach(addresses, [&](Range part, Traits) { this_process.link().Ask(kind, part); });
}

// madvise does all that it can before it reports a hole.
bool Applied(long result) { return result == 0 || result == -ENOMEM; }

long AdviseOnForks(void* address, size_t size, int advice) {
  const Range addresses = PagesAround(address, size);
  const bool wiping = advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK;
  const bool on = advice == MADV_WIPEONFORK || advice == MADV_DONTFORK;
  const ProcessLock lock;
  // With no way to tell the pager, a grandchild would get the wrong bytes.
  const bool mute = this_process.attached() && this_process.link().channel() == nullptr;
  if (mute && advice != MADV_DONTFORK && this_process.FarBytes(addresses) > 0) return -EINVAL;
  const long result = RawSyscall(SYS_madvise, address, size, advice);
  if (!Applied(result)) return result;
  ChangeFar(addresses, [&](Traits& traits) { (wiping ? traits.wipe_on_fork : traits.dont_fork) = on; });
  if (on) NoteAlteration(addresses);
  const RequestKind wipe = on ? RequestKind::kWipeOnFork : RequestKind::kKeepOnFork;
  const RequestKind omit = on ? RequestKind::kDontFork : RequestKind::kDoFork;
  AskOfFarParts(wiping ? wipe : omit, addresses);
  this_process.HideFromForks(addresses);
  return result;
}

long Discard(void* address, size_t size, int advice) {
  const Range addresses = PagesAround(address, size);
  const ProcessLock lock;
  // After MADV_FREE a page stays and later writes go unseen, and a guard drops pages with no event.
  const bool unseen = this_process.attached() && (advice == MADV_FREE || advice == kAdviceGuardInstall);
  if (unseen && advice == MADV_FREE && this_process.FarBytes(addresses) == addresses.size()) {
    advice = MADV_DONTNEED;
  } else if (unseen && RawSyscall(SYS_madvise, address, 0, advice) == 0) {
    this_process.ranges().ForEach(addresses, [](Range part, Traits) {
      RawSyscall(SYS_madvise, part.begin, part.size(), MADV_DONTNEED);
    });
  }
  const long result = RawSyscall(SYS_madvise, address, size, advice);
  if (Applied(result)) ChangeFar(addresses, [](Traits& traits) { traits.stack = false; });
  return result;
}

long Hint(void* address, size_t size, int advice, RequestKind kind) {
  const long result = RawSyscall(SYS_madvise, address, size, advice);
  if (!Applied(result) || this_process.link().channel() == nullptr) return result;
  const ProcessLock lock;
  AskOfFarParts(kind, PagesAround(address, size));
  return result;
}

}  // namespace

Range PagesAround(const void* address, size_t size) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  return {RoundDownToPage(start), size == 0 ? 0 : RoundUpToPage(start + size)};
}

long WithErrno(long result) {
  if (!SyscallFailed(result)) return result;
  errno = static_cast<int>(-result);
  return -1;
}

long Map(void* address, size_t size, int protection, int flags, int fd, off_t offset, Placement placement) {
  const bool far = placement != Placement::kLocal && CanBeFar(flags);
  const bool populate = far && (flags & MAP_POPULATE) != 0;
  if (far) flags &= ~MAP_POPULATE;
  long result = 0;
  bool populate_now = false;
  {
    const ProcessLock lock;
    result = RawSyscall(SYS_mmap, address, size, far ? Readable(protection) : protection, flags, fd, offset);
    if (SyscallFailed(result)) return result;
    if (far) {
      this_process.Add(Addresses(result, size), locking_future, placement == Placement::kHeap);
    } else {
      this_process.ranges().Assign(Addresses(result, size), {});
    }
    // Pages beyond that would only be evicted again.
    populate_now =
        populate && (!this_process.attached() || size <= this_process.job().ticket().budget_bytes / 2);
  }
  if (populate_now && (protection & PROT_WRITE) != 0)
    RawSyscall(SYS_madvise, result, size, MADV_POPULATE_WRITE);
  return result;
}

long Unmap(void* address, size_t size) {
  const ProcessLock lock;
  const long result = RawSyscall(SYS_munmap, address, size);
  if (result == 0) this_process.ranges().Assign(PagesAround(address, size), {});
  return result;
}

long Remap(void* address, size_t old_size, size_t new_size, int flags, void* target) {
  const ProcessLock lock;
  const long result = RawSyscall(SYS_mremap, address, old_size, new_size, flags, target);
  if (SyscallFailed(result)) return result;
  auto& ranges = this_process.ranges();
  const Range before = PagesAround(address, old_size);
  const Range after = Addresses(result, new_size);
  const uint64_t kept = before.empty() ? 0 : std::min(before.size(), after.size());
  const Traits last = kept > 0 ? ranges.At(before.begin + kept - 1) : Traits{};
  if (after.begin != before.begin) {
    ranges.Copy({before.begin, before.begin + kept}, after.begin);
    if ((flags & MREMAP_DONTUNMAP) == 0) ranges.Assign(before, {});
  } else {
    ranges.Assign({after.end, before.end}, {});
  }
  const Range grown{after.begin + kept, after.end};
  ranges.Assign(grown, {.far = last.far, .dont_fork = last.dont_fork, .wipe_on_fork = last.wipe_on_fork});
  if (!grown.empty()) this_process.ReportTraits(grown);
  this_process.AttachIfLarge();
  return result;
}

long Protect(void* address, size_t size, int protection, int key) {
  const ProcessLock lock;
  Channel* channel = this_process.link().channel();
  if (channel != nullptr && (protection & PROT_WRITE) == 0) ++channel->protections;
  if (key > 0) uses_protection_keys = true;
  const Range addresses = PagesAround(address, size);
  const size_t far_bytes = this_process.FarBytes(addresses);
  if (far_bytes == addresses.size()) protection = Readable(protection);
  if (channel != nullptr && far_bytes > 0 && protection == PROT_NONE) channel->hides_pages = true;
  if (protection != (PROT_READ | PROT_WRITE)) NoteAlteration(addresses);
  if (key == -1) return RawSyscall(SYS_mprotect, address, size, protection);
  return RawSyscall(SYS_pkey_mprotect, address, size, protection, key);
}

long Advise(void* address, size_t size, int advice) {
  switch (advice) {
    case MADV_DONTFORK:
    case MADV_DOFORK:
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK:
      return AdviseOnForks(address, size, advice);
    case MADV_DONTNEED:
    case MADV_FREE:
    case kAdviceDontNeedLocked:
    case kAdviceGuardInstall:
      return Discard(address, size, advice);
    case MADV_WILLNEED:
      return Hint(address, size, advice, RequestKind::kPrefetch);
    case MADV_PAGEOUT:
      return Hint(address, size, advice, RequestKind::kEvict);
    default:
      return RawSyscall(SYS_madvise, address, size, advice);
  }
}

long LockRange(const void* address, size_t size, unsigned flags) {
  {
    const ProcessLock lock;
    NoteAlteration(PagesAround(address, size));
  }
  return flags == 0 ? RawSyscall(SYS_mlock, address, size) : RawSyscall(SYS_mlock2, address, size, flags);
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
  const Range addresses = PagesAround(address, size);
  bool altered = false;
  {
    const ProcessLock lock;
    ChangeFar(addresses, [&](Traits& traits) {
      altered = std::exchange(traits.altered, false) || altered;
      traits.stack = false;
    });
    if (altered) this_process.link().Ask(RequestKind::kUnpinStack, addresses);
  }
  if (!altered) return;
  void* start = reinterpret_cast<void*>(addresses.begin);
  for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK}) AdviseOnForks(start, addresses.size(), advice);
  Protect(start, addresses.size(), PROT_READ | PROT_WRITE, -1);
  RawSyscall(SYS_munlock, start, addresses.size());
}

long LockAll(int flags) {
  const ProcessLock lock;
  // The call locks the agent's staging area too, and between locked mappings pages do move.
  this_process.link().Ask(RequestKind::kPause);
  const long result = RawSyscall(SYS_mlockall, flags);
  if (result == 0) locking_future = (flags & MCL_FUTURE) != 0;
  this_process.link().UnlockQuarters();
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
  const Range grown{RoundUpToPage(before), RoundUpToPage(after)};
  if (!grown.empty()) this_process.Add(grown, locking_future, false);
  this_process.ranges().Assign({grown.end, grown.begin}, {});
}

void KeepAsStack(const void* address, size_t size) {
  const Range addresses = PagesAround(address, size);
  const ProcessLock lock;
  ChangeFar(addresses, [](Traits& traits) { traits.stack = true; });
  NoteAlteration(addresses);
  AskOfFarParts(RequestKind::kPinStack, addresses);
}

}  // namespace farheap
