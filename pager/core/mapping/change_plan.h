#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/base/range_map.h"
#include "pager/core/state/mapping_event.h"

namespace farheap {

// Works out what a batch of events may have done to the pages that were there before it. It asks the kernel
// nothing. docs/internals/mapping-changes.md has an example.
//
// A thread can take addresses as soon as another's call has freed them, so the event of a departure may come
// after that of the next arrival. But a program uses a mapping only once the call that made it has returned.
// So arrivals at one address come in their true order, and a departure is of something that has arrived
// before it, or was there from the start.
class ChangePlan {
 public:
  // Where some pages may be now.
  struct Place {
    int64_t shift = 0;       // In pages, from where they were before the batch.
    size_t last_event = 0;   // One more than the index of the remap that has brought them, or zero.
    bool inherited = false;  // They are here only if a parent's remap came before the fork.
    bool bare = false;       // If they are here, they have come without markers.

    PageNumber Of(PageNumber origin) const {
      return PageNumber{Index(origin) + static_cast<uint64_t>(shift)};
    }
    PageRange Of(PageRange origin) const { return {Of(origin.begin), Of(origin.end)}; }
    // Where the pages were before the batch, if they are at `pages` now.
    PageRange OriginOf(PageRange pages) const { return Place{-shift}.Of(pages); }
    bool operator==(const Place&) const = default;
  };
  // Whether a madvise has dropped the pages before they moved, or before a fork.
  enum class Removal : uint8_t { kNone, kPossible, kCertain };
  struct Fate {
    std::vector<Place> places{Place()};  // They are at one of these, or gone.
    Doubt doubt;
    Removal removal = Removal::kNone;
    // If a mapping is at the one place that is not inherited, they are there.
    bool stay_if_mapped = true;
    bool may_be_replaced = false;  // Other pages may have moved to their address.

    bool operator==(const Fate&) const = default;
  };

  // Each Doubt gets a number above `last_run`, which is counted up.
  ChangePlan(std::span<const MappingEvent> events, uint64_t& last_run);

  // By the addresses that the pages had before the batch. It leaves out those that nothing has happened to.
  const RangeMap<PageNumber, Fate>& fates() const { return fates_; }
  // Where a madvise has dropped what is there now, or is about to.
  const RangeMap<PageNumber, bool>& removed() const { return removed_; }
  // The sources of remaps, where they have been unmapped and nothing has arrived since.
  const std::vector<PageRange>& vacated() const { return vacated_; }
  // Whether a remap that the preload did not make has left its source mapped.
  bool keeps_source() const { return keeps_source_; }

 private:
  struct Occupant : Place {
    bool held = false;  // The call that has brought it has not returned, so nobody can have moved it on.
    bool operator==(const Occupant&) const = default;
  };
  // What has been at an address during the batch.
  struct History {
    std::vector<Occupant> now{Occupant()};  // One of these is there, or none.
    std::vector<Occupant> earlier;          // These have left, perhaps by a call whose event is yet to come.
    bool has_arrival = false;

    bool operator==(const History&) const = default;
  };

  // The first later unmap event of just these pages that belongs to no other remap.
  std::optional<size_t> FindUnmap(size_t remap, auto matches) const;
  void AddRemap(size_t index);
  void AddMove(size_t index, PageRange from, bool certain, bool held, bool not_replaced);
  void AddUnmap(const MappingEvent& event, PageRange pages);
  void AddRemove(const MappingEvent& event);
  // Calls `change(Fate&)` for the pages that the event may have meant.
  template <typename Change>
  void ForEachMeant(const MappingEvent& event, PageRange pages, bool also_earlier, Change change);
  static bool MayBeMeant(const Occupant& occupant, const MappingEvent& event);
  bool WasRegistered(PageRange pages, size_t remap) const;
  void Finish();

  std::span<const MappingEvent> events_;
  uint64_t& last_run_;
  std::vector<bool> paired_;  // An unmap event of the source of a remap.
  RangeMap<PageNumber, History> histories_;
  RangeMap<PageNumber, Fate> fates_;
  RangeMap<PageNumber, bool> removed_;
  std::vector<PageRange> vacated_;
  bool keeps_source_ = false;
};

}  // namespace farheap
