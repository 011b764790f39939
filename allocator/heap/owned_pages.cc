#include "allocator/heap/owned_pages.h"

#include <sys/mman.h>

#include <atomic>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

namespace farheap {
namespace {

// One bit for each page, in one leaf for each GiB. The kernel maps nothing higher unless it is asked to.
constexpr uint64_t kPagesInLeaf = (uint64_t{1} << 30U) / kPageSize;
constexpr uint64_t kLeaves = uint64_t{1} << 17U;

using Word = std::atomic<uint64_t>;

std::atomic<Word*>* leaves = nullptr;

template <typename T>
T* MapZeros(size_t count) {
  const long address = RawSyscall(SYS_mmap, 0, count * sizeof(T), PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  return SyscallFailed(address) ? nullptr : reinterpret_cast<T*>(address);
}

Word* LeafFor(uint64_t page) {
  if (page / kPagesInLeaf >= kLeaves) return nullptr;
  std::atomic<Word*>& slot = leaves[page / kPagesInLeaf];
  Word* leaf = slot;
  if (leaf != nullptr) return leaf;
  Word* fresh = MapZeros<Word>(kPagesInLeaf / 64);
  if (fresh != nullptr && !slot.compare_exchange_strong(leaf, fresh))
    RawSyscall(SYS_munmap, fresh, kPagesInLeaf / 8);
  return slot;
}

}  // namespace

bool RecordOwnedPages() {
  leaves = MapZeros<std::atomic<Word*>>(kLeaves);
  return leaves != nullptr;
}

bool SetOwned(const void* address, size_t size, bool owned) {
  if (leaves == nullptr) return true;
  uint64_t page = reinterpret_cast<uintptr_t>(address) / kPageSize;
  for (const uint64_t end = page + size / kPageSize; page < end;) {
    Word* leaf = LeafFor(page);
    if (leaf == nullptr) return false;
    const bool whole_word = page % 64 == 0 && end - page >= 64;
    const uint64_t bits = whole_word ? ~uint64_t{0} : uint64_t{1} << page % 64;
    Word& word = leaf[page % kPagesInLeaf / 64];
    owned ? word |= bits : word &= ~bits;
    page += whole_word ? 64 : 1;
  }
  return true;
}

bool HeapOwns(const void* block) {
  const uint64_t page = reinterpret_cast<uintptr_t>(block) / kPageSize;
  const Word* leaf = page / kPagesInLeaf < kLeaves ? leaves[page / kPagesInLeaf].load() : nullptr;
  return leaf != nullptr && (leaf[page % kPagesInLeaf / 64] >> page % 64 & 1U) != 0;
}

}  // namespace farheap
