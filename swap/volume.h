#pragma once

#include <bitset>
#include <vector>

#include "client/store.h"
#include "common/base/range.h"
#include "common/text/json.h"

namespace farheap::swap {

using Pages = Range<uint64_t>;

// A fixed number of pages in the store. A page of zeros takes no room there. It knows nothing of NBD.
//
// A write is in the volume at once, so a later read sees it. It may be confirmed only later: the kernel frees
// a page when its write is confirmed, and the daemon can hold only so many that have nowhere to go.
class SwapVolume {
 public:
  static constexpr size_t kMostReadPages = 256;
  // The kernel has at most 128 requests of 128 KiB open. With room for all, no read is stuck behind them.
  static constexpr uint64_t kMostWaitingBytes = 17 * kMiB;
  // For the store's own buffers. Its longest fetch must be a whole read.
  static constexpr size_t kBufferBytes = 16 * kMiB;

  using StoredPages = std::bitset<kMostReadPages>;
  enum class Read : uint8_t {
    kFetching,  // An Arrival will have the pages that are stored. The others are zeros.
    kZeros,
    kFailed,
    kLater,  // Try again once an Arrival has been recycled.
  };
  enum class Write : uint8_t {
    kStored,  // JudgeWrites says when it may be confirmed.
    kZeros,
    kFailed,
    kLater,  // Try again in a moment.
  };
  enum class Verdict : uint8_t { kConfirm, kWait, kFail };

  SwapVolume(Store& store, uint64_t pages) : store_(store), slots_(pages) {}

  uint64_t pages() const { return slots_.size(); }
  Store& store() const { return store_; }

  Read StartRead(Pages pages, uint64_t tag, StoredPages& stored);
  Write StartWrite(uint64_t number, PageBytes bytes, Time now);
  // What to tell the writers of the pages that have been stored so far.
  Verdict JudgeWrites(Time now);
  void Discard(Pages pages) { Assign(pages, Slot::kNone); }
  // After a write has failed, its pages cannot be read. They must not pass for their older versions.
  void Spoil(Pages pages) { Assign(pages, kSpoiled); }

  // Adds its figures to the object of `farheap status --json`.
  void Describe(Json& report) const;

 private:
  static constexpr Slot kSpoiled{UINT32_MAX};

  static bool IsStored(Slot slot) { return slot != Slot::kNone && slot != kSpoiled; }
  void Assign(Pages pages, Slot slot);
  bool MayWaitHere(Time now);

  Store& store_;
  std::vector<Slot> slots_;
  std::optional<Time> stalled_since_;  // The store has taken no page since then.
  std::optional<Time> full_since_;
  uint64_t used_pages_ = 0;
  uint64_t pages_fetched_ = 0;
  uint64_t pages_written_ = 0;
};

}  // namespace farheap::swap
