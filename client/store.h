#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/base/result.h"

namespace farheap {

// Names the bytes of one stored page, which never change. Zero names nothing.
enum class Slot : uint32_t { kNone = 0 };

// Tells pages with different bytes apart, within one store.
using Digest = std::array<uint64_t, 2>;

// A page to be stored.
struct NewPage {
  template <std::convertible_to<PageBytes> Bytes>
  NewPage(const Bytes& bytes) : bytes(bytes) {}  // NOLINT(google-explicit-constructor)

  PageBytes bytes;
  std::optional<Digest> digest;  // Set by Store::StartBatch.
};

enum class Urgency : uint8_t {
  kDemand,  // Somebody waits: never queued behind kAhead or writes.
  kAhead,
};

// The outcome of one Fetch.
struct Arrival {
  uint64_t tag = 0;
  // The pages in the order asked for, each checked by its checksum or its tag. Valid until Recycle.
  std::span<const std::byte> bytes;
  // For each page, whether it is gone for good; Store::LossReason says why. Its bytes then mean nothing.
  // Empty if none is.
  std::span<const bool> lost;
  uint32_t buffer = 0;  // The store's own.

  bool IsLost(size_t page) const { return !lost.empty() && lost[page]; }
};

// Plain numbers that are cheap to take.
struct StoreCounters {
  uint64_t remote_bytes = 0;  // On servers, redundancy included.
  uint64_t spilled_bytes = 0;
  uint64_t held_bytes = 0;  // In this process's memory, waiting for room or being written.
  uint64_t pages_degraded = 0;
  uint64_t pages_repaired = 0;
  uint64_t checksum_failures = 0;
  uint64_t pages = 0;     // Slots in use.
  bool reserved = false;  // The servers keep room for all of StoreSettings::reserved_pages.
};

struct ServerReport {
  std::string url;
  std::string state;  // "up", "draining", "reconnecting", "lost" and so on.
  uint64_t granted_bytes = 0;
  uint64_t stored_bytes = 0;
};

// Keeps pages on memory servers. Not thread-safe: one event loop owns it, and no call blocks.
// Warnings go to Log, once each.
class Store {
 public:
  static constexpr size_t kMaxFetchPages = 512;
  // Every store takes fetches of this length.
  static constexpr size_t kUsualFetchPages = 64;

  virtual ~Store() = default;

  // How many more pages Put should be given now. Zero lasts until a later Poll.
  virtual size_t write_credits() const = 0;
  // True if write_credits is zero because nothing has space, rather than because writes are under way.
  virtual bool Full() const = 0;
  // Copies the page and returns its slot, with one reference. It can be fetched at once. This never
  // fails: a page beyond write_credits waits in this process's memory. The write starts within a few Polls.
  virtual Slot Put(const NewPage& page) = 0;
  // Releases the slot and puts the page, unless the slot is known to hold the same bytes. Returns the new
  // slot, or nothing if the old one will do.
  virtual std::optional<Slot> Replace(Slot slot, const NewPage& page) {
    Release(slot);
    return Put(page);
  }
  struct Stored {
    Slot slot;
    bool written;
  };
  // For a page that other processes may have too. It is like Replace, or Put if there is no slot, but any
  // slot that this call has filled with the same bytes for the same `place` will do too. So the slots in use
  // count the pages of RAM that they stand for.
  virtual Stored PutOnce(Slot slot, const NewPage& page, uint32_t /*place*/) {
    const std::optional<Slot> written = slot == Slot::kNone ? Put(page) : Replace(slot, page);
    return {written.value_or(slot), written.has_value()};
  }
  // Lets the workers share the work on many pages. Until EndBatch the caller keeps their bytes unchanged,
  // may put each of them or not, and calls neither Fetch nor Poll.
  virtual void StartBatch(std::span<NewPage> /*pages*/) {}
  virtual void EndBatch() {}

  virtual void Retain(Slot slot) = 0;
  // Whether anything else holds a reference to the slot. A fetch or write under way may hold one.
  virtual bool Shared(Slot slot) = 0;
  // A slot may be released while it is being fetched or written. It is freed with its last reference.
  virtual void Release(Slot slot) = 0;

  // The most pages for one fetch. It follows from the size of the buffers.
  virtual size_t longest_fetch() const { return kUsualFetchPages; }
  // Starts reading at least one page, by the next Poll. False if buffers are short; try again
  // after a Recycle. Some buffers are kept for kDemand.
  virtual bool Fetch(std::span<const Slot> slots, uint64_t tag, Urgency urgency) = 0;
  // Does all that can be done without waiting, and reports finished fetches. Cheap enough to spin on.
  virtual size_t Poll(std::span<Arrival> arrivals) = 0;
  virtual void Recycle(const Arrival& arrival) = 0;

  // Call before sleeping on wake_fd. Returns the longest that the sleep may last: zero if Poll has work,
  // nothing if there is no limit.
  virtual std::optional<Duration> PrepareToSleep() = 0;
  // Becomes readable when Poll has work. Always the same descriptor.
  virtual int wake_fd() const = 0;

  // Set once any page is gone for good: one line that names the server, the cause and the cure.
  virtual const std::optional<Error>& LossReason() const = 0;
  // Pages that could still be stored, by what the servers last said and after redundancy.
  virtual uint64_t FreePages() const = 0;
  virtual StoreCounters Counters() const = 0;
  virtual std::vector<ServerReport> Servers() const = 0;
};

}  // namespace farheap
