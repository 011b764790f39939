#pragma once

// What the pager asks of a policy. A policy learns from misses, and from hits where the kernel shows them.

#include <functional>
#include <optional>
#include <span>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "pager/policy/miss_curve.h"
#include "pager/policy/page_key.h"

namespace farheap {

// The replacement policy's name for a resident page.
enum class FrameId : uint32_t {};

// What the replacement policy knows of a remote page. The pager keeps it; it is zero for a new page.
struct EvictionHistory {
  // How the page was chosen.
  enum class Reason : uint8_t {
    kOther,
    kHeat,  // This and the next are the two ways of a VictimDuel.
    kAge,
    kWindow,
    kSample,
  };

  static EvictionHistory Of(uint32_t left_at, uint16_t heat, Reason reason) {
    return {left_at, static_cast<uint16_t>(heat << 3U | static_cast<unsigned>(reason))};
  }
  uint16_t heat() const { return heat_and_reason >> 3U; }
  Reason reason() const { return static_cast<Reason>(heat_and_reason & 7U); }

  uint32_t left_at = 0;  // As ReplacementPolicy::evictions counts.
  uint16_t heat_and_reason = 0;
};

enum class Admission : uint8_t {
  kFirstTouch,
  kMiss,
  kPrefetch,
  kCold,      // Should leave first.
  kPass,      // For one pass over cold memory. It goes into the window.
  kPassMiss,  // The same, and the pass waits for it.
  kRefill,    // It comes back in bulk, which says nothing of its heat.
};

// The admission of the one page of a fetch that a thread waits for.
constexpr Admission AsMiss(Admission of_fetch) {
  using enum Admission;
  return of_fetch == kPrefetch ? kMiss : of_fetch == kPass ? kPassMiss : of_fetch;
}

// Decides which resident page leaves next. A frame is a candidate until it is taken as a victim.
class ReplacementPolicy {
 public:
  virtual ~ReplacementPolicy() = default;

  virtual void SetCapacity(PageCount budget) = 0;
  // May go far past the capacity.
  virtual FrameId Admit(PageKey key, Admission admission, EvictionHistory history) = 0;
  // The frame is a copy on write of `original`, and is as likely to be used.
  virtual void Inherit(FrameId frame, FrameId original) = 0;
  // A first write to a clean page was seen.
  virtual void Touch(FrameId frame) = 0;
  // The program says that it will use a candidate soon.
  virtual void Hold(FrameId frame) = 0;
  // Makes a candidate the next victim.
  virtual void Demote(FrameId frame) = 0;
  virtual std::optional<FrameId> TakeVictim() = 0;
  // Takes a victim's neighbour too, if it would leave soon anyway. True if it did.
  virtual bool TakeAlong(FrameId victim, FrameId neighbour) = 0;
  // Takes this frame as a victim, if it is a candidate.
  virtual void Withdraw(FrameId frame) = 0;
  // The same, to find out whether the pages around it are in use.
  virtual void TakeSample(FrameId frame) = 0;
  // Makes the frame a candidate again, and the last to leave.
  virtual void Return(FrameId frame) = 0;
  // Makes a victim that is costly to evict a candidate again. TakeVictim then gives it only when there are
  // few others. It is not postponed again, unless it has been returned.
  virtual bool MayPostpone(FrameId frame) const = 0;
  virtual void Postpone(FrameId frame) = 0;
  // Takes the one that was postponed first, if there is any.
  virtual std::optional<FrameId> TakePostponed() = 0;
  // Frees a victim's frame.
  virtual EvictionHistory Evicted(FrameId frame) = 0;
  // Frees any frame.
  virtual void Forget(FrameId frame) = 0;
  virtual void Rekey(FrameId frame, PageKey key) = 0;

  // What a look at the frame's accessed bit has shown.
  virtual void OnLook(FrameId frame, bool used) = 0;
  // No more looks will come, so the last ones must not be relied on.
  virtual void ForgetLooks(FrameId frame) = 0;
  virtual void ForgetAllLooks() = 0;
  // The job has worked for this much longer. A page does not age while its job sleeps.
  virtual void NoteActivity(Duration worked) = 0;
  // Takes the victim that is known to have been unused for longest, if there is one.
  virtual std::optional<FrameId> TakeOldest() = 0;
  // Whether the frame is a candidate of which neither a look nor a miss has told anything.
  virtual bool IsUntried(FrameId frame) const = 0;
  // How many candidates there has been a look at.
  virtual PageCount seen_pages() const = 0;
  // How many candidates are known to be cold. TakeOldest gives those first.
  virtual PageCount cold_pages() const = 0;

  // The window holds the pages of passes. While it is open, they replace each other as soon as they fill a
  // small part of the budget. When it is closed, they all leave first.
  // The window may grow to a share of the budget and of `spare` more pages.
  virtual void OpenWindow(PageCount spare) = 0;
  virtual void CloseWindow() = 0;
  virtual void MoveToWindow(FrameId frame) = 0;
  // How many more pages an open window has than it should.
  virtual PageCount window_excess() const = 0;

  virtual PageKey key(FrameId frame) const = 0;
  // Wraps.
  virtual uint32_t evictions() const = 0;
  virtual size_t candidates() const = 0;
  // Grows at each miss by the chance that one more page of budget would have saved it.
  virtual double misses_saved_by_a_page() const = 0;
  // The misses that the run so far would have had under the present budget and larger ones.
  virtual MissCurve::Points miss_curve() const = 0;
  // The same for smaller ones, as far as the looks tell.
  virtual MissCurve::SmallerPoints smaller_miss_curve() const = 0;
};

// A fault on a page that is away.
struct PageMiss {
  PageKey key;
  int thread = 0;
  uint16_t offset = 0;  // Of the access, in its page.
  bool late = false;    // The page is being prefetched.
};

// Says of a page in the missed page's space whether it is remote.
using IsRemote = std::function<bool(PageNumber)>;

// Names the pages worth fetching along with a missed one.
class PrefetchPolicy {
 public:
  static constexpr size_t kMaxPages = 1024;

  virtual ~PrefetchPolicy() = default;

  virtual void SetCapacity(PageCount budget) = 0;
  // Writes pages of the same space in the order of need, and returns how many. The caller skips those that
  // are not remote.
  virtual size_t OnMiss(const PageMiss& miss, const IsRemote& remote, std::span<PageNumber> out) = 0;
  // A page has been fetched and installed.
  virtual void OnArrival(PageKey key, PageBytes bytes) = 0;
  // How many pages of the last answer really were fetched.
  virtual void Issued(size_t pages) = 0;
  virtual void Forget(SpaceId space) = 0;
  // An estimate of how many prefetched pages the program went on to use.
  virtual uint64_t pages_used() const = 0;
};

}  // namespace farheap
