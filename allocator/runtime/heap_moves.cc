#include "allocator/runtime/heap_moves.h"

#include <sys/mman.h>

#include "allocator/runtime/advice.h"
#include "allocator/runtime/mappings.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {
namespace {

// A run in the record stands for at most two mappings that a move has made. This leaves the program three
// quarters of the usual vm.max_map_count.
constexpr size_t kMostRuns = 8192;

// Each failure costs a block's addresses for good, so there is only one.
std::atomic<bool> has_failed = false;
uint16_t last_piece = 0;

bool IsPlainHeap(ByteRange addresses) {
  uint64_t bytes = 0;
  this_process.ranges().ForEach(addresses, [&](ByteRange part, Traits traits) {
    if (traits == Traits{.far = true, .heap = true, .piece = traits.piece}) bytes += part.size();
  });
  // This fails for locked memory. A move would unlock all of the mapping that it takes pages from.
  return bytes == addresses.size() &&
         RawSyscall(SYS_msync, addresses.begin, addresses.size(), MS_ASYNC | MS_INVALIDATE) == 0;
}

bool MayMove(void* from, void* to, size_t size) {
  if (has_failed || this_process.link().channel() == nullptr) return false;
  for (const ExtraCall call : {ExtraCall::kMovePages, ExtraCall::kProbeMapping, ExtraCall::kDiscard}) {
    if (!MayCall(call)) return false;
  }
  const ProcessLock lock;
  return this_process.ranges().runs() < kMostRuns && IsPlainHeap(PagesAround(from, size)) &&
         IsPlainHeap(PagesAround(to, size));
}

// Asks the kernel to grow the range in place, which it cannot, since the next page is mapped. It gives
// another error if the range spans mappings.
bool IsInOneMapping(void* address, size_t size) {
  return RawSyscall(SYS_mremap, address, size, size + kPageSize, 0) == -ENOMEM;
}

// How much of the range lies in its first mapping, which is all that one mremap can move.
size_t FirstMapping(void* address, size_t size) {
  if (IsInOneMapping(address, size)) return size;
  size_t fits = 0;
  for (size_t too_long = size; too_long - fits > kPageSize;) {
    const size_t middle = RoundDownToPage(fits + (too_long - fits) / 2);
    (IsInOneMapping(address, middle) ? fits : too_long) = middle;
  }
  return fits;
}

void NotePiece(ByteRange addresses) {
  const ProcessLock lock;
  last_piece = last_piece % UINT16_MAX + 1;
  this_process.ChangeFar(addresses, [](Traits& traits) { traits.piece = last_piece; });
}

// The first part of the range that a move has filled. Empty if there is none.
ByteRange FirstPieces(ByteRange addresses) {
  const ProcessLock lock;
  ByteRange found;
  this_process.ranges().ForEach(addresses, [&](ByteRange part, Traits traits) {
    if (traits.piece == 0) return;
    if (found.empty()) found = part;
    if (found.end == part.begin) found.end = part.end;
  });
  return found;
}

// A library that caches RDMA registrations has to hear that the pages at these addresses change. Its hook on
// mremap would tell it of the source only, and might not pass the target on. Its hook on madvise serves for
// both.
bool AnnounceLoss(void* address, size_t size) {
  return Advise(address, size, MADV_DONTNEED, Caller::kHeap) == 0;
}

}  // namespace

HeapMove MoveHeapPages(void* from, void* to, size_t size) {
  HeapMove move;
  if (!MayMove(from, to, size) || (MappingCallsAreHooked() && !AnnounceLoss(to, size))) return move;
  while (move.bytes < size) {
    void* source = static_cast<std::byte*>(from) + move.bytes;
    void* target = static_cast<std::byte*>(to) + move.bytes;
    const size_t bytes = FirstMapping(source, size - move.bytes);
    if (bytes == 0) break;
    // The source stays mapped, because the heap goes on using its addresses.
    constexpr int kFlags = MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP;
    if (SyscallFailed(Remap(source, bytes, bytes, kFlags, target, Caller::kSyscall))) {
      has_failed = move.target_spoiled = true;
      break;
    }
    NotePiece(PagesAround(target, bytes));
    move.bytes += bytes;
  }
  if (move.bytes > 0 && MappingCallsAreHooked()) AnnounceLoss(from, move.bytes);
  return move;
}

bool JoinHeapMappings(void* address, size_t size, int flags) {
  if (has_failed || !MayCall(ExtraCall::kAdviseFar) || !MayCall(ExtraCall::kDiscard)) return true;
  for (ByteRange rest = PagesAround(address, size); !rest.empty();) {
    const ByteRange pieces = FirstPieces(rest);
    if (pieces.empty()) break;
    void* start = reinterpret_cast<void*>(pieces.begin);
    // This fails for locked memory, which a new mapping would unlock.
    if (!AnnounceLoss(start, pieces.size())) break;
    if (SyscallFailed(
            Map(start, pieces.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0, Caller::kHeap))) {
      has_failed = true;
      return false;
    }
    rest.begin = pieces.end;
  }
  return true;
}

}  // namespace farheap
