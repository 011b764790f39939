#include "common/os/huge_mapping.h"

#include <sys/mman.h>

#include "common/base/page.h"

namespace farheap {

Result<Mapping> MapForHugePages(int fd, size_t bytes) {
  constexpr size_t kHugePage = 2 * kMiB;
  const auto failure = [] {
    return SystemError("cannot map memory", errno, "check 'ulimit -v' and vm.max_map_count");
  };
  void* room =
      mmap(nullptr, bytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return failure();
  const size_t before = -reinterpret_cast<uintptr_t>(room) % kHugePage;
  std::byte* start = static_cast<std::byte*>(room) + before;
  if (before > 0) munmap(room, before);
  munmap(start + bytes, kHugePage - before);
  Mapping mapping({start, bytes});

  const int sharing = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_FIXED | sharing, fd, 0) == MAP_FAILED) return failure();
  for (const int advice : {MADV_HUGEPAGE, MADV_DONTFORK, MADV_DONTDUMP}) madvise(start, bytes, advice);
  return mapping;
}

}  // namespace farheap
