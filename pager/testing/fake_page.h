#pragma once

#include <array>
#include <cstdint>

namespace farheap::testing {

// One address of a fake address space.
struct FakePage {
  // Neighbours with the same flags are one mapping to the kernel.
  struct Mapping {
    bool mapped = false;
    bool registered = false;
    bool read_only = false;
    bool dont_fork = false;
    bool wipe_on_fork = false;
    bool file = false;

    // The kernel does not know the rest.
    uint32_t block = 0;           // The call that made it. The program may remap any part of one block.
    bool far = false;             // The preload made it.
    bool was_kept_local = false;  // So a fork may have left it writable.
    bool in_transit = false;      // The mremap that has put it here has not returned.

    bool operator==(const Mapping& other) const { return Flags() == other.Flags(); }
    std::array<bool, 6> Flags() const {
      return {mapped, registered, read_only, dont_fork, wipe_on_fork, file};
    }
  };

  // What the program would read here if nothing were paged.
  struct Expected {
    uint64_t value = 0;
    bool or_zeros = false;  // It has been freed lazily, or a call that discards it is under way.

    bool Allows(uint64_t read) const { return read == value || (or_zeros && read == 0); }
  };

  // What the kernel's page table has here.
  struct Entry {
    bool present = false;
    bool write_protected = false;
    bool shared = false;
    bool pinned = false;
    bool lazily_freed = false;  // The kernel may drop it until it is next written.
    bool guard = false;
    bool poisoned = false;
    bool marker = false;   // Write protection where there is no page.
    bool unused = false;   // Fetched, and not touched since.
    bool accessed = true;  // The kernel sets it when it installs a page.
    uint64_t frame = 0;
    uint64_t value = 0;

    bool empty() const { return !present && !marker && !guard && !poisoned; }
  };

  Mapping mapping;
  Expected expected;
  Entry entry;
  bool known_guard = false;  // The pager has had the chance to see the guard, and must never fill it.
};

}  // namespace farheap::testing
