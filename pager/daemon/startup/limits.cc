#include "pager/daemon/startup/limits.h"

#include <sys/resource.h>

#include <cstdlib>

#include "client/settings.h"
#include "common/base/format.h"
#include "common/os/read_file.h"
#include "common/text/size.h"

namespace farheap {
namespace {

constexpr rlim_t kOwnDescriptors = 32;
constexpr rlim_t kDescriptorsOfAProcess = 4;
constexpr rlim_t kUsualDescriptors = 1024;
constexpr rlim_t kLeastAddressSpace = 96 * kMiB;

rlim_t Limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

void Raise(int resource, rlim_t most) {
  rlimit limit{most, most};
  if (most >= Limit(resource) && setrlimit(resource, &limit) == 0) return;
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
}

}  // namespace

void RaiseLimits() {
  for (const int resource : {RLIMIT_FSIZE, RLIMIT_MEMLOCK, RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU})
    Raise(resource, RLIM_INFINITY);
  Raise(RLIMIT_NOFILE, std::strtoull(ReadTrimmed("/proc/sys/fs/nr_open").c_str(), nullptr, 10));
}

Result<std::vector<std::string>> CheckLimits(bool maps_far_memory) {
  if (Limit(RLIMIT_FSIZE) < 4 * kMiB)
    return Error{"cannot make shared memory: the limit on file size is under 4 MiB; raise 'ulimit -f'",
                 EFBIG};
  const rlim_t descriptors = Limit(RLIMIT_NOFILE);
  if (descriptors < kOwnDescriptors + kDescriptorsOfAProcess)
    return SystemError("cannot start the pager", EMFILE);
  const rlim_t space = Limit(RLIMIT_AS);
  if (space < kLeastAddressSpace) return SystemError("cannot start the pager", ENOMEM);

  std::vector<std::string> warnings;
  const auto warn = [&](const char* flag, const std::string& when) {
    warnings.push_back(Format("'ulimit {}' binds the pager too, so the job will be stopped {}", flag, when));
  };
  if (const rlim_t seconds = Limit(RLIMIT_CPU); seconds != RLIM_INFINITY)
    warn("-t", Format("once paging has taken {} s of processor time", seconds));
  if (space != RLIM_INFINITY && maps_far_memory)
    warn("-v", Format("before it has {} on servers of this host", FormatSize(space)));
  if (descriptors < kUsualDescriptors) {
    warn("-n", Format("if it has much more than {} large processes at once",
                      (descriptors - kOwnDescriptors) / kDescriptorsOfAProcess));
  }
  return warnings;
}

size_t BufferBytesFor(uint64_t budget_bytes) {
  // RDMA pins them, once for each device, so any limit on locked memory may be too low for more.
  const bool limited = Limit(RLIMIT_MEMLOCK) != RLIM_INFINITY || Limit(RLIMIT_AS) != RLIM_INFINITY;
  return std::clamp<uint64_t>(limited ? 0 : budget_bytes / 128, StoreSettings::kLeastBufferBytes, 24 * kMiB);
}

std::optional<Duration> CpuTimeLimit() {
  const rlim_t seconds = Limit(RLIMIT_CPU);
  if (seconds > UINT32_MAX) return std::nullopt;
  return std::chrono::seconds(seconds);
}

}  // namespace farheap
