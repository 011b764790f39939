// model SEED STEPS THREADS [raw]: random mapping, fork, read and write operations against a shadow copy.
// With `raw`, munmap and MADV_DONTNEED bypass libc, and nothing is made read-only:
// docs/reference/compatibility.md says why the two do not mix.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "common/base/page.h"
#include "common/arch/raw_syscall.h"

namespace farheap {
namespace {

constexpr size_t kRegions = 6;
constexpr size_t kMaxPages = 400;
constexpr size_t kWords = kPageSize / sizeof(uint64_t);
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kMaxGenerations = 2;

// The shadow lives on its thread's stack, which is never paged.
struct Region {
  uint64_t* base = nullptr;
  size_t pages = 0;
  bool may_be_split = false;                   // A call has changed only a part of it.
  std::array<uint64_t, kMaxPages> versions{};  // Zero stands for a page of zeros.

  uint64_t* Page(size_t page) const { return base + page * kWords; }
};

struct Span {
  size_t first;
  size_t count;

  size_t bytes() const { return count * kPageSize; }
};

uint64_t Word(uint64_t version, size_t index) { return version * (2 * index + 1); }

bool IsOneMapping(const Region& region) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* dash = nullptr;
    const auto* begin = reinterpret_cast<uint64_t*>(std::strtoull(line.c_str(), &dash, 16));
    const auto* end = reinterpret_cast<uint64_t*>(std::strtoull(dash + 1, nullptr, 16));
    if (begin <= region.base && region.Page(region.pages) <= end) return true;
  }
  return false;
}

class Model {
 public:
  Model(uint64_t seed, bool raw) : seed_(seed), random_(seed), raw_(raw) {
    for (Region& region : regions_) Map(region);
  }

  void Run(uint64_t steps) {
    for (step_ = 0; step_ < steps; ++step_) Step(regions_[Below(kRegions)]);
    for (const Region& region : regions_) Read(region, {0, region.pages});
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }

  void Require(bool truth, const char* what) const {
    if (truth) return;
    dprintf(STDERR_FILENO, "model: %s (seed %lu, step %lu, generation %d, errno %d)\n", what, seed_, step_,
            generation_, errno);
    _exit(1);
  }

  void Step(Region& region) {
    const size_t first = Below(region.pages);
    const Span span{first, 1 + Below(std::min<size_t>(region.pages - first, Below(2) == 0 ? 4 : kMaxPages))};
    const size_t dice = Below(200);
    if (dice < 70) return Read(region, span);
    if (dice < 140) return Write(region, span);
    if (dice < 152) return Discard(region, span);
    if (dice < 160) return Replace(region, span);
    if (dice < 168) return Resize(region);
    if (dice < 178) return Protect(region, span);
    if (dice < 188) return ThroughKernel(region, first);
    if (dice < 192) return Lock(region, {first, std::min<size_t>(span.count, 16)});
    if (dice < 194)
      return Require(madvise(region.Page(first), span.bytes(), MADV_PAGEOUT) == 0, "MADV_PAGEOUT");
    if (dice < 196)
      return Require(madvise(region.Page(first), span.bytes(), MADV_WILLNEED) == 0, "MADV_WILLNEED");
    if (dice < 199) return Recreate(region);
    if (generation_ < kMaxGenerations) Fork(region);
  }

  void Map(Region& region) {
    region = {.pages = 1 + Below(kMaxPages)};
    void* base = mmap(nullptr, region.pages * kPageSize, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Require(base != MAP_FAILED, "mmap");
    region.base = static_cast<uint64_t*>(base);
  }

  void Recreate(Region& region) {
    const size_t bytes = region.pages * kPageSize;
    Require((raw_ ? RawSyscall(SYS_munmap, region.base, bytes) : munmap(region.base, bytes)) == 0, "munmap");
    Map(region);
  }

  void Read(const Region& region, Span span) const {
    for (size_t page = span.first; page < span.first + span.count; ++page) {
      const uint64_t* words = region.Page(page);
      uint64_t wrong = 0;
      for (size_t i = 0; i < kWords; ++i) wrong |= words[i] ^ Word(region.versions[page], i);
      Require(wrong == 0, words[0] == 0 ? "a page reads as zeros" : "a page has wrong bytes");
    }
  }

  void Write(Region& region, Span span) {
    for (size_t page = span.first; page < span.first + span.count; ++page) {
      const uint64_t version = region.versions[page] = Below(20) == 0 ? 0 : random_();
      for (size_t i = 0; i < kWords; ++i) region.Page(page)[i] = Word(version, i);
    }
  }

  static void NoteSplit(Region& region, Span span) { region.may_be_split |= span.count < region.pages; }

  static void Zero(Region& region, Span span) { std::fill_n(&region.versions[span.first], span.count, 0); }

  void Discard(Region& region, Span span) {
    void* start = region.Page(span.first);
    const long result = raw_ ? RawSyscall(SYS_madvise, start, span.bytes(), MADV_DONTNEED)
                             : madvise(start, span.bytes(), MADV_DONTNEED);
    Require(result == 0, "MADV_DONTNEED");
    Zero(region, span);
  }

  void Replace(Region& region, Span span) {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    Require(mmap(region.Page(span.first), span.bytes(), kReadWrite, kFlags, -1, 0) != MAP_FAILED,
            "MAP_FIXED");
    region.may_be_split = span.count < region.pages;
    Zero(region, span);
  }

  void Resize(Region& region) {
    if (raw_) return;
    const size_t pages = 1 + Below(kMaxPages);
    void* base = mremap(region.base, region.pages * kPageSize, pages * kPageSize, MREMAP_MAYMOVE);
    // The kernel does not grow a region that has become several mappings.
    if (base == MAP_FAILED) {
      Require(errno == EFAULT && pages > region.pages, "mremap");
      Require(region.may_be_split, "mremap refuses a region that the program has not split");
      return Require(!IsOneMapping(region), "mremap refuses a region that is one mapping");
    }
    if (pages > region.pages) {
      Zero(region, {region.pages, pages - region.pages});
      region.may_be_split = false;
    }
    region.base = static_cast<uint64_t*>(base);
    region.pages = pages;
  }

  // Work elsewhere gives the pager time to meet the changed pages.
  void WorkElsewhere(const Region& region) {
    Region& other = regions_[Below(kRegions)];
    if (&other != &region) Write(other, {0, other.pages});
  }

  void Protect(Region& region, Span span) {
    const int protections[] = {kReadWrite | PROT_EXEC, PROT_READ, PROT_NONE};
    const int protection = protections[raw_ ? 0 : Below(3)];
    Require(mprotect(region.Page(span.first), span.bytes(), protection) == 0, "mprotect");
    NoteSplit(region, span);
    WorkElsewhere(region);
    if (protection != PROT_NONE) Read(region, span);
    Require(mprotect(region.Page(span.first), span.bytes(), kReadWrite) == 0, "mprotect");
  }

  void Lock(Region& region, Span span) {
    if (raw_ || mlock(region.Page(span.first), span.bytes()) != 0) return;
    NoteSplit(region, span);
    WorkElsewhere(region);
    Write(region, span);
    Require(munlock(region.Page(span.first), span.bytes()) == 0, "munlock");
  }

  void ThroughKernel(Region& region, size_t from) {
    const size_t to = Below(region.pages);
    int ends[2];
    Require(pipe(ends) == 0, "pipe");
    Require(write(ends[1], region.Page(from), kPageSize) == kPageSize, "write");
    Require(read(ends[0], region.Page(to), kPageSize) == kPageSize, "read");
    close(ends[0]);
    close(ends[1]);
    region.versions[to] = region.versions[from];
  }

  void Fork(Region& region) {
    const bool wipe = Below(4) == 0 && madvise(region.base, region.pages * kPageSize, MADV_WIPEONFORK) == 0;
    const pid_t child = fork();
    Require(child >= 0, "fork");
    if (wipe)
      Require(madvise(region.base, region.pages * kPageSize, MADV_KEEPONFORK) == 0, "MADV_KEEPONFORK");
    if (child == 0) {
      if (wipe) Zero(region, {0, region.pages});
      ++generation_;
      random_.seed(random_());
      Run(Below(100));
      _exit(0);
    }
    Write(region, {0, region.pages});
    int status = 0;
    Require(waitpid(child, &status, 0) == child && status == 0, "a child failed");
  }

  uint64_t seed_;
  std::mt19937_64 random_;
  bool raw_;
  uint64_t step_ = 0;
  int generation_ = 0;
  std::array<Region, kRegions> regions_;
};

}  // namespace
}  // namespace farheap

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const auto number = [&](int i) { return std::strtoull(argv[i], nullptr, 10); };
  const bool raw = argc > 4 && std::string_view(argv[4]) == "raw";
  std::vector<std::jthread> threads;
  for (uint64_t i = 0; i < number(3); ++i) {
    threads.emplace_back([&, i] { farheap::Model(number(1) * 100 + i, raw).Run(number(2)); });
  }
  return 0;
}
