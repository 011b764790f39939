#include "memserver/memory/arena.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "common/os/memory_limit.h"
#include "common/os/read_file.h"
#include "common/text/progress.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap::memserver {
namespace {

constexpr size_t kStepBytes = 64 * kMiB;
constexpr int kTwoMiBPages = 21 << MAP_HUGE_SHIFT;

// Pinning more than this would wake the OOM killer rather than fail.
uint64_t PinnableBytes() {
  const Result<std::string> meminfo = ReadFile("/proc/meminfo");
  const std::optional<uint64_t> available = meminfo ? NumberAfter(*meminfo, "MemAvailable:") : std::nullopt;
  return std::min(MemoryLimit().Bytes(), available ? *available * kKiB : UINT64_MAX);
}

Error CannotPin(uint64_t bytes, int code) {
  const std::string step = "cannot pin " + FormatSize(bytes);
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur >= bytes) return SystemError(step, code, "free some memory, or lower --capacity");
  return {Format("{}: the memlock limit (RLIMIT_MEMLOCK) is {}; raise it with 'ulimit -l', with "
                 "LimitMEMLOCK= under systemd or in /etc/security/limits.conf, or lower --capacity",
                 step, FormatSize(limit.rlim_cur)),
          code};
}

}  // namespace

// Raw system calls, because sanitizers replace its mlock and munlock with functions that do nothing.
bool Pin(std::span<std::byte> bytes) { return syscall(SYS_mlock, bytes.data(), bytes.size()) == 0; }
bool Unpin(std::span<std::byte> bytes) { return syscall(SYS_munlock, bytes.data(), bytes.size()) == 0; }

Result<Mapping> PinArena(uint64_t bytes, const ArenaNeeds& needs) {
  void* huge = needs.shared_slabs ? MAP_FAILED
                                  : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | kTwoMiBPages, -1, 0);
  if (huge != MAP_FAILED) {
    Mapping arena({static_cast<std::byte*>(huge), bytes});
    // These are never swapped, so this call only checks the limit.
    if (needs.registered && mlock2(huge, bytes, MLOCK_ONFAULT) != 0) return CannotPin(bytes, errno);
    if (needs.numa_node) PreferNumaNode(arena.bytes(), *needs.numa_node);
    // Kernels before 5.14 cannot populate, and allocate the reserved pages on first use.
    if (madvise(huge, bytes, MADV_POPULATE_WRITE) == 0 || errno == EINVAL) return arena;
  }
  if (const uint64_t pinnable = PinnableBytes(); bytes > pinnable) {
    return FormatError(ENOMEM,
                       "cannot pin {}: only {} of memory is available to this process; lower --capacity, or "
                       "raise its cgroup's memory limit",
                       FormatSize(bytes), FormatSize(pinnable));
  }
  Result<Mapping> arena = MapForHugePages(-1, bytes);
  if (!arena) return arena;
  if (needs.numa_node) PreferNumaNode(arena->bytes(), *needs.numa_node);
  // This touches nothing, so a limit that is too low shows at once.
  if (mlock2(arena->data(), bytes, MLOCK_ONFAULT) != 0) return CannotPin(bytes, errno);
  Progress progress("pinning memory");
  for (uint64_t done = 0; done < bytes; done += kStepBytes) {
    progress.Update(done, bytes);
    if (!Pin(arena->bytes().subspan(done, std::min(kStepBytes, bytes - done))))
      return CannotPin(bytes, errno);
  }
  return arena;
}

}  // namespace farheap::memserver
