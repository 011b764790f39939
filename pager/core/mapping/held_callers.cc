#include "pager/core/mapping/held_callers.h"

namespace farheap {
namespace {

// A batch that lasts this long keeps pages from leaving, which starves other processes too.
constexpr Duration kLongBatch = std::chrono::milliseconds(5);
// How long callers wait for other threads' faults once the space is quiet.
constexpr Duration kTimeForFaults = std::chrono::milliseconds(2);

// Whether a page could be lost if the next caller were not held.
bool IsNeeded(const AddressSpace& space) {
  // A move with MREMAP_DONTUNMAP has no second event at which its caller could still be held.
  return space.habits().keeps_sources || space.changes().moves_far_pages ||
         (!space.unmarked().numbers.empty() &&
          (space.habits().makes_unannounced_calls() || !space.InMappingCall()));
}

}  // namespace

bool HeldCallers::Wanted(const AddressSpace& space, bool starved, bool first_read) {
  const Habits& habits = space.habits();
  const OpenChanges& changes = space.changes();
  if (!habits.may_find) return false;
  if (IsNeeded(space)) return true;
  // The other reasons are about fairness. Finding callers costs too much to do that for each of a crowd's
  // faults.
  if (!habits.makes_unannounced_calls() || !first_read) return false;
  if (starved) job_.Count(RareBranch::kHeldForStarvedFault);
  return starved || (changes.batch_open() && job_.now - changes.batch_since() > kLongBatch);
}

bool HeldCallers::Hold(AddressSpace& space) {
  const std::optional<std::vector<HeldCall>> calls = space.memory().callers().Hold(IsNeeded(space));
  if (!calls || calls->empty()) return calls.has_value();
  Held& held = holds_[space.id()];
  held.calls.insert(held.calls.end(), calls->begin(), calls->end());
  held.releasing = false;
  return true;
}

// A call can end as soon as its event is read, so this cannot be asked afterwards.
void HeldCallers::BeforeReading(AddressSpace& space) {
  const auto held = holds_.find(space.id());
  if (held == holds_.end()) return;
  std::erase_if(held->second.calls, [&](const HeldCall& call) {
    return space.memory().callers().Worked(call.thread).has_value();
  });
}

void HeldCallers::NoteCaller(const AddressSpace& space, MappingEvent& event) const {
  const auto held = holds_.find(space.id());
  if (held == holds_.end()) return;
  const PageNumber first = event.pages.begin;
  for (const HeldCall& call : held->second.calls) {
    const bool own_source = call.kind == HeldCall::Kind::kRemap && call.pages.begin == first;
    const bool same_kind =
        (call.kind == HeldCall::Kind::kAdvise) == (event.kind == MappingEvent::Kind::kRemove);
    if (event.kind == MappingEvent::Kind::kRemap
            ? !own_source
            : !same_kind || !(call.pages.Contains(first) || call.target.Contains(first)))
      continue;
    event.held_in_remap = own_source && event.held == 0;
    event.kernel_chose_target = event.held_in_remap && call.target.empty();
    event.held = event.held == 0 ? call.thread : kSomeHeldCaller;
  }
}

bool HeldCallers::Release(AddressSpace& space, bool faults_wait) {
  const auto found = holds_.find(space.id());
  if (found == holds_.end()) return false;
  Held& held = found->second;
  bool needed = space.changes().batch_open();
  space.changes().doubts.ForEach(
      kAllPages, [&](PageRange, const Doubt& doubt) { needed = needed || !doubt.held.empty(); });
  if (!held.releasing) {
    // A held caller's first event may still be unread.
    if (needed || space.memory().Changing()) return false;
    held.quiet_at = held.quiet_at.value_or(job_.now);
    if (faults_wait && job_.now - *held.quiet_at < kTimeForFaults) return false;
    held = {.releasing = true};
  }
  if (!space.memory().callers().Release()) return false;
  holds_.erase(found);
  return true;
}

}  // namespace farheap
