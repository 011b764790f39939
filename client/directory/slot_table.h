#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "client/codec/page_cipher.h"
#include "client/store.h"
#include "common/base/bitmap.h"

namespace farheap::client {

// Where a page's bytes are, in 32 bits.
class Location {
 public:
  enum class Kind : uint8_t {
    kRemote,   // A position in an extent.
    kStaged,   // A cell of the write buffer, until every piece is written.
    kHeld,     // A cell of this process's memory, for want of anywhere better.
    kSpilled,  // A page of the spill file.
  };

  static constexpr int kIndexBits = 30;

  Location() = default;
  Location(Kind kind, uint32_t index) : bits_(static_cast<uint32_t>(kind) << kIndexBits | index) {}
  // Of a free slot, and of a page that no longer matches its checksum anywhere.
  static Location Nowhere() { return {Kind::kHeld, LowBits(kIndexBits)}; }

  Kind kind() const { return static_cast<Kind>(bits_ >> kIndexBits); }
  uint32_t index() const { return bits_ & LowBits(kIndexBits); }

  Location operator+(size_t pages) const { return {kind(), static_cast<uint32_t>(index() + pages)}; }
  bool operator==(const Location&) const = default;

 private:
  uint32_t bits_ = 0;
};

// What the client knows of each stored page: 8 bytes, 16 for a checksum and 24 for a seal.
class SlotTable {
 public:
  struct Entry {
    uint32_t references = 0;  // Zero while the slot is free.
    Location location = Location::Nowhere();
  };

  SlotTable(bool checksummed, bool sealed) : checksummed_(checksummed), sealed_(sealed) {
    Add({});  // That is Slot::kNone.
  }

  // A slot with one reference.
  Slot Add(Digest digest) {
    if (taken_.free() == 0) Grow();
    const Slot slot{taken_.Take()};
    (*this)[slot] = {.references = 1};
    if (checksummed_) checksum(slot) = digest;
    return slot;
  }

  // Drops a reference. True if it was the last, and then the entry's location is still there to be freed.
  bool Drop(Slot slot) {
    if (--(*this)[slot].references > 0) return false;
    if (static_cast<size_t>(slot) < places_.size()) {
      const auto found = index_.find(checksum(slot)[0] ^ places_[static_cast<size_t>(slot)]);
      if (found != index_.end() && found->second == slot) index_.erase(found);
    }
    taken_.Give(static_cast<uint32_t>(slot));
    return true;
  }

  Entry& operator[](Slot slot) { return At(entries_, slot); }
  bool checksummed() const { return checksummed_; }
  // Of the bytes as they were put.
  Digest& checksum(Slot slot) { return At(checksums_, slot); }
  Seal& seal(Slot slot) { return At(seals_, slot); }

  // Lets FindIndexed find the slot until it is freed. That takes 44 more bytes.
  void Index(Slot slot, uint32_t place) {
    places_.resize(limit());
    places_[static_cast<size_t>(slot)] = place;
    index_[checksum(slot)[0] ^ place] = slot;
  }
  // A slot that may have this digest and place, or none.
  Slot FindIndexed(Digest digest, uint32_t place) const {
    const auto found = index_.find(digest[0] ^ place);
    return found != index_.end() ? found->second : Slot::kNone;
  }
  size_t used() const { return taken_.size() - taken_.free() - 1; }
  // Every slot in use is below this.
  uint32_t limit() const { return static_cast<uint32_t>(taken_.size()); }

 private:
  // The table grows by chunks, since growing one array would for a moment take thrice the memory.
  static constexpr size_t kChunkSlots = 4096;
  template <typename T>
  using Chunks = std::vector<std::unique_ptr<std::array<T, kChunkSlots>>>;

  template <typename T>
  static T& At(Chunks<T>& chunks, Slot slot) {
    const auto number = static_cast<uint32_t>(slot);
    return (*chunks[number / kChunkSlots])[number % kChunkSlots];
  }

  void Grow() {
    entries_.push_back(std::make_unique<std::array<Entry, kChunkSlots>>());
    if (checksummed_) checksums_.push_back(std::make_unique<std::array<Digest, kChunkSlots>>());
    if (sealed_) seals_.push_back(std::make_unique<std::array<Seal, kChunkSlots>>());
    taken_.Grow(kChunkSlots);
  }

  const bool checksummed_;
  const bool sealed_;
  Bitmap taken_;
  Chunks<Entry> entries_;
  Chunks<Digest> checksums_;
  Chunks<Seal> seals_;
  std::unordered_map<uint64_t, Slot> index_;
  std::vector<uint32_t> places_;  // By slot.
};

static_assert(sizeof(SlotTable::Entry) == 8);

}  // namespace farheap::client
