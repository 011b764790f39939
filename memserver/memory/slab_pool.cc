#include "memserver/memory/slab_pool.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "common/os/mapping.h"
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

}  // namespace

struct SlabPool::Loan : Slab {
  explicit Loan(SlabPool& owner) : pool(owner) { pool.used_bytes_ += kSlabBytes; }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    pool.used_bytes_ -= kSlabBytes;
    pool.returned_.push_back(std::move(backing));
  }

  SlabPool& pool;
  Backing backing;
};

SlabPool::SlabPool(uint64_t capacity, Mapping arena) : capacity_bytes_(capacity), arena_(std::move(arena)) {
  for (size_t end = arena_.size(); end > 0; end -= kSlabBytes)
    clean_frames_.push_back(arena_.data() + end - kSlabBytes);
}

Result<std::unique_ptr<SlabPool>> SlabPool::Pinned(uint64_t capacity, Use widest_use) {
  capacity -= capacity % kSlabBytes;
  // Reserved huge pages cannot be traded for a memfd's.
  Result<Mapping> arena =
      PinArena(capacity, widest_use == Use::kShared ? HugePages::kTransparent : HugePages::kAny);
  if (!arena) return arena.error();
  return std::unique_ptr<SlabPool>(new SlabPool(capacity, std::move(*arena)));
}

std::unique_ptr<SlabPool> SlabPool::OnDemand(uint64_t capacity) {
  return std::unique_ptr<SlabPool>(new SlabPool(capacity - capacity % kSlabBytes, Mapping()));
}

Result<std::shared_ptr<Slab>> SlabPool::Lend(Use use) {
  if (used_bytes_ == capacity_bytes_) return Error{"all memory is lent", ENOSPC};
  if (clean_frames_.empty() && has_unwiped()) WipeOne();
  auto loan = std::make_shared<Loan>(*this);
  if (!clean_frames_.empty()) {
    loan->backing.frame = clean_frames_.back();
    loan->bytes = {loan->backing.frame, kSlabBytes};
    clean_frames_.pop_back();
  }
  if (use == Use::kShared)
    if (const Status shared = Share(*loan); !shared) return shared.error();
  return std::shared_ptr<Slab>(std::move(loan));
}

Status SlabPool::Share(Loan& loan) {
  loan.file.Reset(memfd_create("farheap-slab", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!loan.file || ftruncate(loan.file.get(), kSlabBytes) != 0 ||
      fcntl(loan.file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError("cannot create shared memory", errno, "check 'ulimit -n' and 'ulimit -f'");
  }
  Result<Mapping> mapping = MapForHugePages(loan.file.get(), kSlabBytes);
  if (!mapping) return mapping.error();
  loan.bytes = mapping->bytes();
  loan.backing.shared = std::move(*mapping);

  std::byte* frame = loan.backing.frame;
  if (frame != nullptr && (!Unpin({frame, kSlabBytes}) || madvise(frame, kSlabBytes, MADV_DONTNEED) != 0)) {
    return SystemError("cannot unpin memory", errno, "raise vm.max_map_count");
  }
  if (!Populate(loan.bytes.data()) || (frame != nullptr && !Pin(loan.bytes))) {
    return SystemError("cannot allocate shared memory", errno, "free some memory on this host");
  }
  return {};
}

void SlabPool::WipeOne() {
  Backing backing = std::move(returned_.back());
  returned_.pop_back();
  if (backing.shared.size() == 0) {
    if (backing.frame != nullptr) std::memset(backing.frame, 0, kSlabBytes);
  } else {
    // Takes the pages from a client that has kept its mapping, too.
    Unpin(backing.shared.bytes());
    madvise(backing.shared.data(), kSlabBytes, MADV_REMOVE);
    // The frame was not written while the memfd stood in for it, so it comes back as zeros.
    if (backing.frame != nullptr) Pin({backing.frame, kSlabBytes});
  }
  if (backing.frame != nullptr) clean_frames_.push_back(backing.frame);
}

void SlabPool::Retire() {
  for (Backing& backing : returned_) backing.frame = nullptr;
  clean_frames_.clear();
  arena_ = Mapping();
}

}  // namespace farheap::memserver
