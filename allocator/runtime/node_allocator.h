#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <string_view>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

namespace farheap {

// Gives a std::map its nodes in code that runs inside malloc. The caller holds the process's lock.
template <typename T>
struct NodeAllocator {
  using value_type = T;

  NodeAllocator() = default;
  template <typename Other>
  explicit NodeAllocator(const NodeAllocator<Other>& /*other*/) {}
  bool operator==(const NodeAllocator&) const = default;

  T* allocate(size_t /*one*/) {
    if (free == nullptr) Grow();
    void* node = free;
    free = *static_cast<void**>(node);
    return static_cast<T*>(node);
  }

  static void deallocate(T* node, size_t /*one*/) {
    *reinterpret_cast<void**>(node) = free;
    free = node;
  }

 private:
  static void Grow() {
    const long address =
        RawSyscall(SYS_mmap, 0, kPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (SyscallFailed(address)) {
      constexpr std::string_view kMessage =
          "farheap: cannot record another mapping: out of address space; raise 'ulimit -v' or "
          "vm.max_map_count\n";
      RawSyscall(SYS_write, 2, kMessage.data(), kMessage.size());
      RawSyscall(SYS_exit_group, 125);
    }
    for (size_t i = 0; i < kPageSize / sizeof(T); ++i) deallocate(reinterpret_cast<T*>(address) + i, 1);
  }

  static inline void* free = nullptr;
};

}  // namespace farheap
