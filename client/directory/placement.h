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
  struct FreeSpace {
    uint64_t free_bytes = 0;
    uint64_t capacity_bytes = 0;
    size_t held_slabs = 0;  // By this client.
  };

  explicit Placement(uint64_t seed) : random_(seed) {}

  // Up to `count` different positions in `servers`, never one that is full. Each is the emptier of two drawn
  // in proportion to free space. Taking the emptiest of all would send every client to one server at once,
  // and a single draw balances far worse than two.
  std::vector<size_t> Choose(std::span<const FreeSpace> servers, size_t count);

  // The same for a page without redundancy, which is lost with its server. The server that has the most of
  // this client's slabs takes the next one too, so that the client depends on few servers.
  std::vector<size_t> ChooseOne(std::span<const FreeSpace> servers);

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    std::shuffle(items.begin(), items.end(), random_);
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace farheap::client
