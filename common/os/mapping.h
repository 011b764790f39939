#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "common/base/result.h"

namespace farheap {

// Owns one readable and writable memory mapping.
class Mapping {
 public:
  // Private zeros, which cost nothing until they are touched.
  static Result<Mapping> Anonymous(size_t bytes);
  // The start of a file, or with a descriptor of -1 zeros that a forked child shares.
  static Result<Mapping> Shared(int fd, size_t bytes);

  Mapping() = default;
  // Takes over what mmap returned.
  explicit Mapping(std::span<std::byte> bytes) : bytes_(bytes) {}
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// Maps a file shared, or with a descriptor of -1 private zeros, at an address where huge pages can
// back it. A forked child does not inherit it, and a core dump leaves it out.
Result<Mapping> MapForHugePages(int fd, size_t bytes);

// Has the pages lie on that NUMA node while it has room, and moves those that exist. It is only a wish.
void PreferNumaNode(std::span<std::byte> bytes, unsigned node);

}  // namespace farheap
