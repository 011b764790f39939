#include "allocator/runtime/remote_writes.h"

#include <sys/utsname.h>

#include <algorithm>
#include <climits>
#include <span>
#include <string_view>

#include "allocator/runtime/mappings.h"
#include "allocator/runtime/process.h"

namespace farheap {
namespace {

// Only the pager knows for sure, and a process that is too small to have asked should not attach for nothing.
bool KernelMayHidePins() {
  utsname names{};
  RawSyscall(SYS_uname, &names);
  const std::string_view release = names.release;
  return release.starts_with("6.") && release[2] < '8' && release[3] == '.';
}

Range Hull(std::span<const iovec> pieces) {
  Range hull{UINT64_MAX, 0};
  for (const iovec& piece : pieces) {
    const Range pages = PagesAround(piece.iov_base, piece.iov_len);
    if (!pages.empty()) hull = {std::min(hull.begin, pages.begin), std::max(hull.end, pages.end)};
  }
  return hull;
}

bool MustShield() {
  const ProcessLock lock;
  if (!this_process.attached() && KernelMayHidePins()) this_process.AttachOrWarn();
  return this_process.link().channel() != nullptr && !this_process.link().verdict().can_move;
}

void Tell(RequestKind kind, Range addresses) {
  const ProcessLock lock;
  this_process.link().Ask(kind, addresses);
}

}  // namespace

long WriteToProcess(pid_t pid, const iovec* local, size_t local_count, const iovec* remote,
                    size_t remote_count, unsigned long flags) {
  const bool shield = remote != nullptr && remote_count <= IOV_MAX && MustShield();
  const Range addresses = shield ? Hull({remote, remote_count}) : Range{};
  if (!addresses.empty()) Tell(RequestKind::kShield, addresses);
  const long result = RawSyscall(SYS_process_vm_writev, pid, local, local_count, remote, remote_count, flags);
  if (!addresses.empty()) Tell(RequestKind::kUnshield, addresses);
  return result;
}

}  // namespace farheap
