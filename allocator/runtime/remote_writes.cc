#include "allocator/runtime/remote_writes.h"

#include <algorithm>
#include <climits>
#include <span>

#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"
#include "pager/protocol/kernel_release.h"

namespace farheap {
namespace {

ByteRange Hull(std::span<const iovec> pieces) {
  ByteRange hull{UINT64_MAX, 0};
  for (const iovec& piece : pieces) {
    const ByteRange pages = PagesAround(piece.iov_base, piece.iov_len);
    if (!pages.empty()) hull = {std::min(hull.begin, pages.begin), std::max(hull.end, pages.end)};
  }
  return hull;
}

bool MustHold() {
  const ProcessLock lock;
  // Only the pager knows for sure, and a process that is too small to have asked should not attach for
  // nothing.
  if (!this_process.attached() && KernelIsBefore6(8)) this_process.AttachOrWarn();
  return this_process.link().channel() != nullptr && !this_process.link().reply().can_move;
}

void Tell(RequestKind kind, ByteRange addresses) {
  const ProcessLock lock;
  this_process.link().Ask(kind, addresses);
}

}  // namespace

RemoteWrite::RemoteWrite(const iovec* remote, size_t count) {
  if (remote != nullptr && count <= IOV_MAX && MustHold()) held_ = Hull({remote, count});
  if (!held_.empty()) Tell(RequestKind::kHoldLocal, held_);
}

RemoteWrite::~RemoteWrite() {
  if (!held_.empty()) Tell(RequestKind::kReleaseHold, held_);
}

}  // namespace farheap
