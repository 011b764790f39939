#include "pager/daemon/limits.h"

#include <sys/resource.h>

#include <cstdlib>
#include <ctime>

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
    warnings.push_back(std::string("'ulimit ") + flag + "' binds the pager too, so the job will be stopped " +
                       when);
  };
  if (const rlim_t seconds = Limit(RLIMIT_CPU); seconds != RLIM_INFINITY)
    warn("-t", "once paging has taken " + std::to_string(seconds) + " s of processor time");
  if (space != RLIM_INFINITY && maps_far_memory)
    warn("-v", "before it has " + FormatSize(space) + " on servers of this host");
  if (descriptors < kUsualDescriptors) {
    warn("-n", "if it has much more than " +
                   std::to_string((descriptors - kOwnDescriptors) / kDescriptorsOfAProcess) +
                   " large processes at once");
  }
  return warnings;
}

std::optional<Duration> CpuTimeLimit() {
  const rlim_t seconds = Limit(RLIMIT_CPU);
  if (seconds > UINT32_MAX) return std::nullopt;
  return std::chrono::seconds(seconds);
}

Duration CpuTimeUsed() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace farheap
