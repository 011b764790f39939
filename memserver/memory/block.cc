#include "memserver/memory/block.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "fabric/connection.h"
#include "memserver/memory/arena.h"

namespace farheap::memserver {
namespace {

using fabric::kSlabBytes;

constexpr int kMadviseCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1.

// Allocates a memfd's pages here, so that the client takes no fault on them.
bool Populate(std::byte* slab) {
  // A collapse makes one huge page even where shmem_enabled is "never", but needs a page to start from.
  if (madvise(slab, kPageSize, MADV_POPULATE_WRITE) == 0) madvise(slab, kSlabBytes, kMadviseCollapse);
  // Kernels before 5.14 cannot populate, and allocate on first use.
  return madvise(slab, kSlabBytes, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;
}

// Gives pinned pages back. StartServingSwap may pin them again in between, but it does so only once.
bool Drop(std::span<std::byte> bytes, int advice) {
  const auto drop = [&] { return Unpin(bytes) && madvise(bytes.data(), bytes.size(), advice) == 0; };
  return drop() || (errno == EINVAL && drop());
}

enum class Deregistration : uint8_t {
  kDone,
  // The device is being removed. The kernel says so before it has taken the device's regions away.
  kUnderWay,
  kFailed,
};

Deregistration Deregister(fabric::verbs::Region& region) {
  const int error = region ? ibv_dereg_mr(region.get()) : 0;
  if (error != 0 && error != EIO) return Deregistration::kFailed;
  std::ignore = region.release();
  return error == 0 ? Deregistration::kDone : Deregistration::kUnderWay;
}

}  // namespace

Status Block::Share() {
  file.Reset(memfd_create("farheap-slab", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), kSlabBytes) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError("cannot create shared memory", errno, "check 'ulimit -n' and 'ulimit -f'");
  }
  Result<Mapping> mapping = MapForHugePages(file.get(), kSlabBytes);
  if (!mapping) return mapping.error();
  bytes = mapping->bytes();
  shared = std::move(*mapping);
  if (arena && !Drop(frames.first(kSlabBytes), MADV_DONTNEED))
    return SystemError("cannot unpin memory", errno, "raise vm.max_map_count");
  if (!Populate(bytes.data()) || (arena && !Pin(bytes)))
    return SystemError("cannot allocate shared memory", errno, "free some memory on this host");
  return {};
}

Status Block::Expose(const fabric::verbs::Domain& wanted) {
  const Deregistration outcome = Deregister(region);
  if (outcome == Deregistration::kFailed)
    return Error{"cannot deregister memory from an RDMA device; see the kernel's log"};
  in_reach_of_removed_device = in_reach_of_removed_device || outcome == Deregistration::kUnderWay;
  domain.reset();
  // Nothing polls this memory, and a client reads a page only after its write has completed.
  Result<fabric::verbs::Region> made =
      fabric::verbs::Register(*wanted, bytes,
                              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_RELAXED_ORDERING);
  if (!made) return made.error();
  domain = wanted;
  region = std::move(*made);
  return {};
}

bool Block::Clean() {
  const Deregistration outcome = Deregister(region);
  if (outcome == Deregistration::kFailed) return false;
  domain.reset();
  if (shared.size() == 0) {
    // A device reaches physical pages. So the next client gets new ones, and the kernel frees the old ones
    // when the device has let go.
    if (arena && (in_reach_of_removed_device || outcome == Deregistration::kUnderWay))
      return Drop(frames, MADV_DONTNEED) && Pin(frames);
    if (arena) std::memset(frames.data(), 0, frames.size());
    return true;
  }
  // Takes the pages from a client that has kept its mapping, too.
  Drop(shared.bytes(), MADV_REMOVE);
  shared = Mapping();
  // The frame was not written while the memfd stood in for it, so it comes back as zeros.
  if (arena) Pin(frames);
  return true;
}

}  // namespace farheap::memserver
