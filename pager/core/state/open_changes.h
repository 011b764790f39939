#pragma once

#include <optional>
#include <utility>

#include "common/base/clock.h"
#include "common/base/range_map.h"
#include "pager/core/state/mapping_event.h"
#include "pager/policy/page_key.h"

namespace farheap {

// What has happened to an address space and is not yet in its page table.
//
// Events gather in a batch until the space is quiet, which means that no mapping call is under way. Only then
// has every event of every call been read. An unmap then leaves a Doubt, until something proves what it did.
class OpenChanges {
 public:
  // Nothing may be put at these addresses or taken from them.
  bool Cover(PageNumber number) const {
    return any() && (parent_ || named_.At(number) || doubts.At(number).run != 0);
  }
  bool any() const { return batch_open_ || doubts.runs() > 0; }
  Time since() const { return since_; }

  bool batch_open() const { return batch_open_; }
  Time batch_since() const { return batch_since_; }
  const std::vector<MappingEvent>& events() const { return events_; }
  void OpenBatch(Time now) {
    if (!any()) {
      since_ = now;
      may_have_new_pages_ = false;
    }
    if (!std::exchange(batch_open_, true)) batch_since_ = now;
  }
  void Add(const MappingEvent& event) {
    events_.push_back(event);
    named_.Assign(event.pages, true);
    if (event.kind == MappingEvent::Kind::kRemap) named_.Assign(event.target(), true);
  }
  void CloseBatch() {
    batch_open_ = moves_far_pages = has_forks = false;
    events_.clear();
    named_ = filled = {};
  }

  // The kernel registers mappings even while a call is under way. So a new mapping, with pages that the
  // program has already touched, may have become registered at addresses that the call has just left.
  void NoteRegistrationDuringCall(Time now) {
    OpenBatch(now);
    may_have_new_pages_ = true;
  }
  // Then neither a mapping nor a present page shows that the table's pages are at an address.
  bool may_have_new_pages() const { return may_have_new_pages_; }

  // The space that this one was forked from, until the batch of that fork is complete.
  std::optional<SpaceId> awaited_parent() const { return parent_; }
  void Inherit(const std::vector<MappingEvent>& events) {
    for (const MappingEvent& event : events) Add(event);
    parent_.reset();
  }
  OpenChanges ForChild(SpaceId parent, Time now) const {
    OpenChanges child;
    child.OpenBatch(now);
    child.parent_ = parent;
    child.may_have_new_pages_ = may_have_new_pages_;
    doubts.ForEach(kAllPages, [&](PageRange pages, const Doubt& doubt) {
      child.doubts.Assign(pages, {.run = doubt.run, .has_uncertain = true, .is_mixed = doubt.is_mixed});
    });
    return child;
  }

  RangeMap<PageNumber, Doubt> doubts;
  // An unannounced unmap or remap in the batch names far pages.
  bool moves_far_pages = false;
  bool has_forks = false;
  // A look for each of these pages has put zeros where it might have been, so it can prove nothing more.
  RangeMap<PageNumber, bool> filled;

 private:
  bool batch_open_ = false;
  bool may_have_new_pages_ = false;
  Time since_;
  Time batch_since_;
  std::optional<SpaceId> parent_;
  std::vector<MappingEvent> events_;
  RangeMap<PageNumber, bool> named_;
};

}  // namespace farheap
