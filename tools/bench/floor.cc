// What the kernel's mechanism costs when everything else is free. This is the least pager that can run a
// pattern: one core, FIFO, batched eviction, a store in local memory, no checksums, and it is told the stride
// and whether the pattern writes. A quarter of the array is local. Prints the microseconds of an access.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>
#include <vector>

#include "cli/bench/arguments.h"
#include "common/base/page.h"

namespace farheap::bench {
namespace {

constexpr size_t kBatch = 64;

// The faulting thread cannot be handed an error.
void Must(bool succeeded, std::string_view step) {
  if (!succeeded) _exit(Report(SystemError(step)));
}

std::byte* Map(size_t bytes, int flags) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  Must(start != MAP_FAILED, "mmap");
  return static_cast<std::byte*>(start);
}

// Lives, with all that it holds, until the process ends.
class LeastPager {
 public:
  explicit LeastPager(const Workload& workload)
      : pattern_(workload.pattern),
        pages_(workload.bytes / kPageSize),
        heap_(Map(workload.bytes, 0)),
        store_(Map(workload.bytes, MAP_POPULATE)),
        resident_(pages_),
        saved_(pages_),
        fifo_(pages_) {
    Must(uffd_ >= 0, "userfaultfd");
    uffdio_api api{.api = UFFD_API};
    Must(ioctl(uffd_, UFFDIO_API, &api) == 0, "UFFDIO_API");
    uffdio_register range{{Address(0), workload.bytes},
                          UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP};
    Must(ioctl(uffd_, UFFDIO_REGISTER, &range) == 0, "UFFDIO_REGISTER");
  }

  std::span<std::byte> heap() const { return {heap_, pages_ * kPageSize}; }

  void Serve() {
    for (uffd_msg message{}; read(uffd_, &message, sizeof message) == sizeof message;) {
      const size_t page = (message.arg.pagefault.address - Address(0)) / kPageSize;
      // A resident page faults when a write meets its eviction; the thread retries after the drop.
      if (resident_[page] == 0) Fetch(page);
    }
  }

 private:
  uint64_t Address(size_t page) const { return reinterpret_cast<uint64_t>(heap_) + page * kPageSize; }

  void Fetch(size_t page) {
    while (head_ - tail_ + kBatch > pages_ / 4) EvictBatch();
    const size_t stride = pattern_.stride;
    size_t count = 1;
    if (stride == 1 || saved_[page] == 0) {
      while (count < kBatch && page + count < pages_ && resident_[page + count] == 0) ++count;
    } else if (stride != 0) {
      for (size_t next = page + stride; next < std::min(page + kBatch * stride, pages_); next += stride) {
        if (resident_[next] == 0) Install(next, 1, UFFDIO_COPY_MODE_DONTWAKE);
      }
    }
    Install(page, count, 0);
  }

  void Install(size_t first, size_t count, uint64_t mode) {
    uffdio_copy copy{Address(first), reinterpret_cast<uint64_t>(store_ + first * kPageSize),
                     count * kPageSize, mode};
    Must(ioctl(uffd_, UFFDIO_COPY, &copy) == 0, "UFFDIO_COPY");
    for (size_t page = first; page < first + count; ++page) {
      fifo_[head_++ % pages_] = page;
      resident_[page] = 1;
    }
  }

  void EvictBatch() {
    std::array<iovec, kBatch> storage{};
    size_t count = 0;
    for (size_t i = 0, previous = 0; i < kBatch; ++i) {
      const size_t page = fifo_[tail_++ % pages_];
      resident_[page] = 0;
      if (i == 0 || page != previous + 1) storage[count++].iov_base = heap_ + page * kPageSize;
      storage[count - 1].iov_len += kPageSize;
      previous = page;
    }
    const std::span runs = std::span(storage).first(count);
    for (const iovec& run : runs) SaveIfDirty(run);
    if (syscall(SYS_process_madvise, pidfd_, runs.data(), count, MADV_DONTNEED, 0) == kBatch * kPageSize)
      return;
    // Linux before 6.13 refuses the vectored call.
    for (const iovec& run : runs) Must(madvise(run.iov_base, run.iov_len, MADV_DONTNEED) == 0, "madvise");
  }

  // Pages are write-protected before they are copied out, as a safe pager has to.
  void SaveIfDirty(const iovec& run) {
    const size_t first = static_cast<size_t>(static_cast<std::byte*>(run.iov_base) - heap_) / kPageSize;
    const std::span saved = std::span(saved_).subspan(first, run.iov_len / kPageSize);
    if (!pattern_.writes && std::find(saved.begin(), saved.end(), 0) == saved.end()) return;
    uffdio_writeprotect protect{{Address(first), run.iov_len}, UFFDIO_WRITEPROTECT_MODE_WP};
    Must(ioctl(uffd_, UFFDIO_WRITEPROTECT, &protect) == 0, "UFFDIO_WRITEPROTECT");
    std::memcpy(store_ + first * kPageSize, run.iov_base, run.iov_len);
    std::fill(saved.begin(), saved.end(), 1);
  }

  Pattern pattern_;
  size_t pages_;
  std::byte* heap_;
  std::byte* store_;
  std::vector<uint8_t> resident_;
  std::vector<uint8_t> saved_;
  std::vector<size_t> fifo_;
  size_t head_ = 0;
  size_t tail_ = 0;
  int pidfd_ = static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0));
  int uffd_ = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
};

void StayOnThisCore() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  Must(sched_setaffinity(0, sizeof cores, &cores) == 0, "sched_setaffinity");
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) {
  namespace bench = farheap::bench;
  if (argc != 3) return bench::Report(farheap::Error{"usage: floor PATTERN SIZE"});
  const auto workload = bench::ParseWorkload(argv[1], argv[2]);
  if (!workload) return bench::Report(workload.error());
  bench::StayOnThisCore();
  bench::LeastPager pager(*workload);
  std::thread([&pager] { pager.Serve(); }).detach();
  const int status = bench::Report(bench::Measure(workload->pattern, pager.heap()));
  std::fflush(stdout);
  _exit(status);  // The pager's thread still runs.
}
