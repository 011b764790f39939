#include "common/os/mapping.h"

#include <sys/mman.h>

#include "common/base/format.h"

namespace farheap {
namespace {

Result<Mapping> Map(size_t bytes, int flags, int fd) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (start == MAP_FAILED) {
    const int code = errno;
    return SystemError(Format("cannot map {} bytes", bytes), code);
  }
  return Mapping({static_cast<std::byte*>(start), bytes});
}

}  // namespace

Result<Mapping> Mapping::Anonymous(size_t bytes) {
  return Map(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

Result<Mapping> Mapping::Shared(int fd, size_t bytes) {
  return Map(bytes, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace farheap
