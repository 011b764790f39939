#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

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
    if (void* node = free; node != nullptr) {
      free = *static_cast<void**>(node);
      return static_cast<T*>(node);
    }
    if (unused.size() < sizeof(T)) Grow();
    return reinterpret_cast<T*>(std::exchange(unused, unused.subspan(sizeof(T))).data());
  }

  static void deallocate(T* node, size_t /*one*/) {
    *reinterpret_cast<void**>(node) = free;
    free = node;
  }

 private:
  // A small mapping could land in a hole that the program has just made, and means to fill again.
  static void Grow() {
    constexpr size_t kBytes = 16 * kMiB;
    const long address = RawSyscall(SYS_mmap, 0, kBytes, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (SyscallFailed(address)) {
      constexpr std::string_view kMessage =
          "farheap: cannot record another mapping: out of address space; raise 'ulimit -v' or "
          "vm.max_map_count\n";
      RawSyscall(SYS_write, 2, kMessage.data(), kMessage.size());
      RawSyscall(SYS_exit_group, 125);
    }
    unused = {reinterpret_cast<std::byte*>(address), kBytes};
  }

  alignas(T) static inline std::byte first_nodes[64 * kKiB];
  static inline constinit std::span<std::byte> unused = first_nodes;
  static inline void* free = nullptr;
};

}  // namespace farheap
