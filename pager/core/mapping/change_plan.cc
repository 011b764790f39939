#include "pager/core/mapping/change_plan.h"

#include <utility>

namespace farheap {
namespace {

using enum MappingEvent::Kind;

template <typename T>
void Append(std::vector<T>& to, const std::vector<T>& more) {
  for (const T& each : more) {
    if (std::ranges::count(to, each) == 0) to.push_back(each);
  }
}

}  // namespace

ChangePlan::ChangePlan(std::span<const MappingEvent> events, uint64_t& last_run)
    : events_(events), last_run_(last_run), paired_(events.size()) {
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].kind == kRemove) AddRemove(events[i]);
    if (events[i].kind == kUnmap && !paired_[i]) AddUnmap(events[i], events[i].pages);
    if (events[i].kind == kRemap) AddRemap(i);
  }
  Finish();
}

std::optional<size_t> ChangePlan::FindUnmap(size_t remap, auto matches) const {
  const MappingEvent& own = events_[remap];
  for (size_t i = remap + 1; i < events_.size(); ++i) {
    const MappingEvent& event = events_[i];
    const bool other_caller = own.held > 0 && event.held > 0 && event.held != own.held;
    if (event.kind == kUnmap && !paired_[i] && event.inherited == own.inherited && !other_caller &&
        matches(event.pages))
      return i;
  }
  return std::nullopt;
}

// An mremap unmaps its source, unless it is told not to. If it also shrinks, some kernels give the remap
// event the old length. The unmap of the part that has moved then gives the true one.
void ChangePlan::AddRemap(size_t index) {
  const MappingEvent& event = events_[index];
  const PageRange from = event.pages;
  std::optional<size_t> whole = FindUnmap(index, [&](PageRange pages) { return pages == from; });
  std::optional<size_t> head =
      FindUnmap(index, [&](PageRange pages) { return pages.begin == from.begin && pages.end < from.end; });
  // Otherwise the unmap may be a later call's.
  const auto is_own = [&](std::optional<size_t> unmap) {
    return unmap && (events_[*unmap].held_in_remap || (event.announced && events_[*unmap].announced));
  };
  if (is_own(whole) != is_own(head)) (is_own(whole) ? head : whole).reset();
  const std::optional<size_t> source = whole ? whole : head;
  const PageNumber cut = head ? events_[*head].pages.end : from.end;
  const bool paired = whole ? !head : is_own(head);
  const bool held = event.held != 0 || (paired && events_[*source].held_in_remap);
  const bool not_replaced = paired && events_[*source].not_replaced;
  if (paired) paired_[*source] = true;
  if (!source && !event.announced && !event.inherited) keeps_source_ = true;
  if (paired && !event.inherited) vacated_.push_back({from.begin, cut});
  AddMove(index, {from.begin, cut}, !event.inherited, held, not_replaced);
  if (!paired) AddMove(index, {cut, from.end}, false, held, false);
  // The call may also have grown the mapping, over the rest of what it has unmapped to make room.
  const MappingEvent* before = index > 0 ? &events_[index - 1] : nullptr;
  if (before == nullptr || before->kind != kUnmap || before->pages.begin != event.to || event.inherited ||
      !before->announced || !event.announced)
    return;
  histories_.Update({event.target().end, before->pages.end},
                    [](History& rest) { Append(rest.earlier, std::exchange(rest.now, {})); });
}

bool ChangePlan::MayBeMeant(const Occupant& occupant, const MappingEvent& event) {
  return !occupant.held || occupant.inherited != event.inherited;
}

// A registered mapping cannot make room for another without an event.
bool ChangePlan::WasRegistered(PageRange pages, size_t remap) const {
  return std::ranges::any_of(events_, [&](const MappingEvent& event) {
    return event.kind != kRemove && &event != &events_[remap] && event.pages.Overlaps(pages);
  });
}

void ChangePlan::AddMove(size_t index, PageRange from, bool certain, bool held, bool not_replaced) {
  const MappingEvent& event = events_[index];
  const Place step{static_cast<int64_t>(Index(event.to) - Index(event.pages.begin))};
  if (!certain && !not_replaced)
    ForEachMeant(event, from, true, [](Fate& fate) { fate.stay_if_mapped = false; });
  // The end of the event's range may not have moved at all, and then another mapping may lie at its target.
  const bool target_was_free = from.begin == event.pages.begin && !WasRegistered(step.Of(event.pages), index);
  for (PageRange part; !from.empty(); from.begin = part.end) {
    part = histories_.FirstRun(from);
    History source = histories_.At(part.begin);
    std::vector<Occupant> taken = source.earlier;
    for (const Occupant& occupant : source.now) {
      if (MayBeMeant(occupant, event)) taken.push_back(occupant);
    }
    for (Occupant& each : taken)
      each = {{each.shift + step.shift, index + 1, each.inherited || event.inherited,
               each.bare || event.brings_no_marker},
              held};
    // After an arrival, the call may have taken an earlier occupant and left this one.
    if (certain && !source.has_arrival) Append(source.earlier, std::exchange(source.now, {}));
    histories_.Assign(part, source);
    histories_.Update(step.Of(part), [&](History& target) {
      // Two calls that are under way together can have come in either order.
      const bool contested =
          std::ranges::any_of(target.now, [&](auto& each) { return !MayBeMeant(each, event); });
      if (certain && !contested) Append(target.earlier, std::exchange(target.now, {}));
      if (event.inherited && target_was_free) std::erase(target.now, Occupant());
      Append(target.now, taken);
      target.has_arrival = target.has_arrival || !event.inherited;
    });
    removed_.Assign(step.Of(part), false);
  }
}

template <typename Change>
void ChangePlan::ForEachMeant(const MappingEvent& event, PageRange pages, bool also_earlier, Change change) {
  for (PageRange part; !pages.empty(); pages.begin = part.end) {
    part = histories_.FirstRun(pages);
    History history = histories_.At(part.begin);
    std::erase_if(history.now, [&](const Occupant& occupant) { return !MayBeMeant(occupant, event); });
    if (also_earlier) Append(history.now, history.earlier);
    for (const Occupant& occupant : history.now) fates_.Update(occupant.OriginOf(part), change);
  }
}

void ChangePlan::AddUnmap(const MappingEvent& event, PageRange pages) {
  ForEachMeant(event, pages, true, [&](Fate& fate) {
    fate.doubt.run = ++last_run_;
    if (event.inherited) {
      fate.doubt.has_uncertain = fate.doubt.has_uncertain || !event.not_replaced;
    } else if (event.held > 0) {
      fate.doubt.held.push_back(event.held);
    } else {
      fate.doubt.has_unheld = true;
      fate.doubt.has_unannounced = fate.doubt.has_unannounced || !event.announced;
    }
  });
}

// The caller waits until this event is read, so it is about the last arrival, or about a mapping that has
// grown into its place. A caller that is held cannot have gone on to move the pages or to fork.
void ChangePlan::AddRemove(const MappingEvent& event) {
  if (!event.inherited) removed_.Assign(event.pages, true);
  if (event.held != 0) return;
  const Removal removal = event.announced && !event.inherited ? Removal::kCertain : Removal::kPossible;
  ForEachMeant(event, event.pages, false,
               [&](Fate& fate) { fate.removal = std::max(fate.removal, removal); });
}

void ChangePlan::Finish() {
  histories_.ForEach(kAllPages, [&](PageRange pages, const History&) {
    fates_.Update(pages, [](Fate& fate) { fate.places.clear(); });
  });
  histories_.ForEach(kAllPages, [&](PageRange pages, const History& history) {
    for (const Occupant& occupant : history.now) {
      fates_.Update(occupant.OriginOf(pages), [&](Fate& fate) {
        fate.places.push_back(occupant);
        fate.may_be_replaced = fate.may_be_replaced || (occupant == Occupant() && history.now.size() > 1);
      });
    }
  });
  // What a call did at an address says nothing certain about pages that have been elsewhere too.
  fates_.Slice(kAllPages).ForEach(kAllPages, [&](PageRange pages, Fate fate) {
    if (fate.doubt.run == 0 || fate.places == Fate().places) return;
    fate.doubt = {.run = fate.doubt.run, .has_uncertain = true};
    fates_.Assign(pages, fate);
  });
  for (const PageRange source : std::exchange(vacated_, {})) {
    histories_.ForEach(source, [&](PageRange pages, const History& history) {
      if (history.now.empty()) vacated_.push_back(pages);
    });
  }
}

}  // namespace farheap
