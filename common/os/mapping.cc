#include "common/os/mapping.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

#include "common/base/format.h"
#include "common/base/page.h"

namespace farheap {
namespace {

Result<Mapping> Map(size_t bytes, int flags, int fd) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (const int code = errno; start == MAP_FAILED)
    return SystemError(Format("cannot map {} bytes", bytes), code);
  return Mapping({static_cast<std::byte*>(start), bytes});
}

}  // namespace

Result<Mapping> Mapping::Anonymous(size_t bytes) {
  return Map(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

Result<Mapping> Mapping::Shared(int fd, size_t bytes) {
  return Map(bytes, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd);
}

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

void PreferNumaNode(std::span<std::byte> bytes, unsigned node) {
  std::array<uint64_t, 16> nodes{};
  if (node >= nodes.size() * 64) return;
  nodes[node / 64] = uint64_t{1} << node % 64;
  syscall(SYS_mbind, bytes.data(), bytes.size(), MPOL_PREFERRED, nodes.data(), nodes.size() * 64 + 1,
          MPOL_MF_MOVE);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace farheap
