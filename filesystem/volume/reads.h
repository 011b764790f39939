#pragma once

#include <sys/uio.h>

#include <array>
#include <deque>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "client/store.h"
#include "filesystem/volume/node.h"

namespace farheap::fs {

// Reads ranges of files, many at once, and answers straight from the store's buffers.
class Reads {
 public:
  static constexpr size_t kMostBytes = kMiB;
  // `bytes` are valid during the call. `intact` is false if a page is lost, and then there are none.
  using Done = std::function<void(bool intact, std::span<const iovec> bytes)>;

  explicit Reads(Store& store) : store_(store) {}

  // Reads up to kMostBytes as they are now, whatever becomes of the file. May call `done` at once.
  void Start(const File& file, ByteRange bytes, Done done);
  void Receive(const Arrival& arrival);
  // Starts the reads that had to wait for buffers.
  void Resume();

  uint64_t pages_fetched() const { return pages_fetched_; }

 private:
  // A range that is not aligned touches one page more.
  static constexpr size_t kMostFetches = kMostBytes / kPageSize / Store::kUsualFetchPages + 1;

  struct Read {
    ByteRange bytes;
    Done done;
    std::vector<bool> stored;  // For each page of the range.
    std::vector<Slot> slots;   // Of those that are.
    size_t started = 0;
    size_t arrived = 0;
    std::array<Arrival, kMostFetches> arrivals;

    size_t fetches() const { return (slots.size() + Store::kUsualFetchPages - 1) / Store::kUsualFetchPages; }
  };

  // False if the store ran short of buffers.
  bool Fetch(uint64_t id, Read& read);
  void Finish(Read& read);

  Store& store_;
  std::unordered_map<uint64_t, Read> open_;
  // Only the first may hold buffers. Two large reads could otherwise wait for each other's for ever.
  std::deque<uint64_t> waiting_;
  std::vector<iovec> parts_;
  uint64_t next_id_ = 0;
  uint64_t pages_fetched_ = 0;
};

}  // namespace farheap::fs
