#include "pager/core/mapping/mapping_events.h"

#include "common/base/format.h"
#include "pager/core/mapping/page_moves.h"
#include "pager/core/state/markers.h"

namespace farheap {
namespace {

using enum MappingEvent::Kind;

bool MayHaveMarkers(const AddressSpace& space, PageRange pages) {
  return space.scans().MayHaveStrayMarker(pages) || HasFarPages(space, pages);
}

bool HasReportedPart(const AddressSpace& space, PageRange pages) {
  bool reported = false;
  space.advice().ForEach(pages, [&](PageRange, Advice advice) { reported = reported || advice.reported; });
  return reported;
}

}  // namespace

void MappingEvents::Add(AddressSpace& space, MappingEvent event) {
  if (event.kind == kRemove && ClaimForAgent(space, event.pages)) return;
  if (event.kind == kRemap && event.pages.begin == event.to) return;
  event.announced = IsAnnounced(space, event);
  callers_.NoteCaller(space, event);
  OpenChanges& changes = space.changes();
  changes.OpenBatch(job_.now);
  changes.Add(event);
  StopEvicting(space, event, event.pages);
  if (event.kind == kRemap) StopEvicting(space, event, event.target());
  if (event.announced) return;
  if (event.kind == kRemove) {
    space.habits().discards_unannounced = true;
    space.scans().removing.Assign(event.pages, ++space.scans().removals);
    return;
  }
  // A process without an agent cannot announce anything, and a child may get one later.
  if (space.agent() != nullptr && HasReportedPart(space, event.pages))
    space.habits().unmaps_unannounced = true;
  changes.moves_far_pages = changes.moves_far_pages || MayHaveMarkers(space, event.pages) ||
                            (event.kind == kRemap && MayHaveMarkers(space, event.target()));
}

bool MappingEvents::ClaimForAgent(AddressSpace& space, PageRange pages) {
  PageCount dropping;
  space.pages().VisitWhile(pages, [&](PageNumber, const Page& page) {
    const bool own =
        PendingEvictions::IsBeingDropped(space, page) && !space.agent()->record(page.order()).drop_seen;
    dropping += own ? 1 : 0;
    return own;
  });
  if (dropping != pages.size()) return false;
  space.pages().VisitAll(
      pages, [&](PageNumber, const Page& page) { space.agent()->record(page.order()).drop_seen = true; });
  return true;
}

// A caller goes on as soon as its event is read, so its call may be over when the pager looks at the event.
void MappingEvents::BeforeReading(AddressSpace& space) {
  callers_.BeforeReading(space);
  if (space.agent() == nullptr) return;
  const AgentChannel& channel = space.agent()->channel();
  first_open_call_ = channel.calls_announced;
  first_open_call_ -= std::min(first_open_call_, channel.mapping_calls.load());
}

bool MappingEvents::IsAnnounced(const AddressSpace& space, const MappingEvent& event) const {
  // There, the user has promised that every call passes through the preload.
  if (!job_.kernel.has_markers && event.kind != kRemove) return true;
  if (space.agent() == nullptr || !HasReportedPart(space, event.pages)) return false;
  const AgentChannel& channel = space.agent()->channel();
  const auto within = [&](ByteRange range) { return event.pages.Clip(PagesOf(range)) == event.pages; };
  const uint32_t count = std::min(channel.calls_announced - first_open_call_, AgentChannel::kAnnouncedCalls);
  for (uint32_t i = 0; i < count; ++i) {
    const AnnouncedCall call = channel.calls[(first_open_call_ + i) % AgentChannel::kAnnouncedCalls];
    if (event.kind == kRemove ? within(call.discarded)
                              : within(call.unmapped) || (event.kind == kUnmap && within(call.target)))
      return true;
  }
  return false;
}

void MappingEvents::StopEvicting(AddressSpace& space, const MappingEvent& event, PageRange pages) {
  if (evictions_.CancelRange(space, pages, PendingEvictions::Holding::kEventLock) || event.kind == kRemove)
    return;
  space.pages().VisitAll(pages, [&](PageNumber number, const Page& page) {
    if (!PendingEvictions::IsBeingDropped(space, page)) return;
    job_.failure =
        Error{Format("process {} has unmapped or moved its page at {:#x} without libc while that page was "
                     "being dropped, so "
                     "the job is being stopped; have it make the call through libc",
                     space.pid(), AddressOf(number))};
  });
}

bool MappingEvents::Settle(AddressSpace& space) {
  const bool closed = space.changes().batch_open();
  if (closed && !CloseBatch(space)) return false;
  const bool verified = space.unmarked().inherited;
  if (verified && !proofs_.SettleFork(space)) return closed;
  const bool proved = proofs_.SettleUnmaps(space);
  return MarkPages(job_, space) || proved || verified || closed;
}

bool MappingEvents::CloseBatch(AddressSpace& space) {
  OpenChanges& changes = space.changes();
  if (changes.awaited_parent() || space.memory().Changing()) return false;
  for (size_t i = 0; changes.has_forks && i < job_.spaces.all().size(); ++i) {
    AddressSpace& other = *job_.spaces.all()[i];
    if (other.changes().awaited_parent() == space.id() && !proofs_.PassOnResults(space, other)) return false;
  }
  const ChangePlan plan(changes.events(), last_run_);
  PageMoves moves(job_, evictions_, space, plan);
  if (!moves.AskKernel() || !PassOnEvents(job_, space)) return false;
  moves.Apply();
  for (const PageRange pages : plan.vacated()) proofs_.Forget(space, pages);
  plan.removed().ForEach(kAllPages, [&](PageRange pages, bool) { Remove(space, pages); });
  const auto changes_mappings = [](const MappingEvent& event) { return event.kind != kRemove; };
  if (space.habits().has_found && std::ranges::any_of(changes.events(), changes_mappings))
    job_.port.OnFoundMemoryChanged(space, false);
  if (plan.keeps_source()) space.habits().keeps_sources = true;
  changes.CloseBatch();
  return true;
}

void MappingEvents::Remove(AddressSpace& space, PageRange pages) {
  space.pages().ForEach(pages, [&](PageNumber, Page& page) { evictions_.Discard(space, page); });
  space.pages().Prune(pages);
  space.advice().Update(pages, [](Advice& advice) { advice.stack = false; });
}

}  // namespace farheap
