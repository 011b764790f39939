#include "pager/core/mapping/inherited_events.h"

#include "pager/core/state/markers.h"

namespace farheap {
namespace {

using enum MappingEvent::Kind;

// These two fill in the child's `copy` of the parent's event. They return false if it is too early.
bool ExamineUnmap(AddressSpace& parent, const MappingEvent& own, MappingEvent& copy) {
  // A mapping that grows into the range takes its first page first.
  const int error = parent.memory().FindMapping(own.pages.begin);
  if (error == EAGAIN) return false;
  const bool only_event = std::ranges::none_of(parent.changes().events(), [&](const MappingEvent& other) {
    return &other != &own && other.kind != kRemove &&
           (other.kind == kRemap ? other.target() : other.pages).Overlaps(own.pages);
  });
  const bool failed = own.held > 0 && parent.memory().callers().Worked(own.held) == false;
  copy.not_replaced = only_event && (failed || (error == ENOENT && !parent.changes().may_have_new_pages()));
  return true;
}

// If the fork came first, the child still has the far pages that were at the target. It can rely on their
// markers if the remap cannot have brought any. The parent's target shows that if the kernel has chosen it,
// because then no other thread knows the address.
bool ExamineRemap(const JobState& job, AddressSpace& parent, const MappingEvent& own, MappingEvent& copy) {
  if (own.inherited || !own.kernel_chose_target || !job.kernel.has_markers) return true;
  bool had_mapping = false;
  for (const MappingEvent& other : parent.changes().events()) {
    if (&other == &own) continue;
    if (other.kind == kRemap && other.target().Overlaps(own.target())) return true;
    had_mapping = had_mapping || (other.kind != kRemove && other.pages.Overlaps(own.target()));
  }
  if (!had_mapping) return true;
  MemoryPort& memory = parent.memory();
  if (const int error = memory.FindMapping(own.target()); error != 0) return error != EAGAIN;
  const int error = FindMarker(job, parent, own.target());
  copy.brings_no_marker = error == 0;
  if (error == 0 || error == EAGAIN) return error == 0;
  const std::optional<ForkAdvice> advice = memory.ReadForkAdvice(own.to);
  copy.brings_no_marker = advice && (advice->leave_out || advice->wipe);
  return !memory.Changing() && (advice || job.now - parent.changes().since() >= kTimeToFindChild);
}

}  // namespace

bool PassOnEvents(JobState& job, AddressSpace& parent) {
  if (!parent.changes().has_forks) return true;
  std::vector<MappingEvent> events;
  for (const MappingEvent& own : parent.changes().events()) {
    MappingEvent& copy = events.emplace_back(own);
    copy.inherited = true;
    if (own.kind == kUnmap && !ExamineUnmap(parent, own, copy)) return false;
    if (own.kind == kRemap && !ExamineRemap(job, parent, own, copy)) return false;
  }
  for (AddressSpace* space : job.spaces.all()) {
    if (space->changes().awaited_parent() == parent.id()) space->changes().Inherit(events);
  }
  return true;
}

}  // namespace farheap
