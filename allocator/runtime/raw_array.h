#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <string_view>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

namespace farheap {

// As much of a vector as RangeMap needs, for code that runs inside malloc. It lasts as long as the process.
template <typename T>
class RawArray {
 public:
  T* data() const { return items_; }
  size_t size() const { return size_; }
  T& operator[](size_t i) const { return items_[i]; }

  void resize(size_t size) {
    if (size * sizeof(T) > bytes_) Grow();
    size_ = size;
  }

 private:
  void Grow() {
    const size_t bytes = bytes_ == 0 ? kPageSize : 2 * bytes_;
    const long address = bytes_ == 0 ? RawSyscall(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                     : RawSyscall(SYS_mremap, items_, bytes_, bytes, MREMAP_MAYMOVE);
    if (SyscallFailed(address)) {
      constexpr std::string_view kMessage =
          "farheap: cannot record another mapping: out of address space; raise 'ulimit -v' or "
          "vm.max_map_count\n";
      RawSyscall(SYS_write, 2, kMessage.data(), kMessage.size());
      RawSyscall(SYS_exit_group, 125);
    }
    items_ = reinterpret_cast<T*>(address);
    bytes_ = bytes;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t bytes_ = 0;
};

}  // namespace farheap
