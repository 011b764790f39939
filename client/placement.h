#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace farheap::client {

// Chooses the servers for the pieces of new pages.
class Placement {
 public:
  explicit Placement(uint64_t seed) : random_(seed) {}

  // Up to `count` different positions in `free_bytes`, never one that has none. Each is the roomier of two
  // drawn in proportion to free space. Taking the roomiest of all would send every client to one server at
  // once; a single draw balances far worse than two.
  std::vector<size_t> Choose(std::span<const uint64_t> free_bytes, size_t count);

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    std::shuffle(items.begin(), items.end(), random_);
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace farheap::client
