#include "pager/core/evict/evictor.h"

#include <iterator>

namespace farheap {
namespace {

constexpr uint32_t kBatch = AgentChannel::kBatch;
// While there is room, only so many pages are stored before the next look for faults.
constexpr uint32_t kOrdersBetweenFaults = 4;
// A frame takes an order in each process that shares it. A batch ends at this many orders, but has enough
// frames to be worth waking the agents.
constexpr size_t kMostOrders = 1024;
constexpr size_t kFewestFrames = 16;
// In a job with more processes, the buffers that shared pages have passed through are freed at once.
constexpr size_t kMostAgentsWithBuffers = 32;
constexpr Duration kRoomReviewInterval = std::chrono::milliseconds(20);
// Faults wait this long for the pages of an unmap to be freed, before those count as unevictable.
constexpr Duration kLongestSettling = std::chrono::seconds(1);

}  // namespace

bool Evictor::Run(bool spinning) {
  const Budget& budget = job_.budget;
  const bool collected = Collect(spinning);
  job_.budget.SetExcess(job_.policy.window_excess());
  MergeTables();
  if (budget.unevictable() == 0) retries_.Clear();
  if (budget.free_pages() >= budget.headroom()) drops_.NoteProgress();
  const bool was_full = std::exchange(store_full_, job_.store.Full());
  if (was_full && !store_full_) retries_.TryAllSoon(job_.now);
  ReviewRemoteRoom();
  const bool retry = budget.resident() > budget.pages() && retries_.Due(job_.now);
  if (job_.all_local) return collected;
  const bool wanted = budget.shortfall() > 0 || paging_out_ > 0 || retry || reclaimer_.has_order();
  if (!wanted || !CanOrderBatch()) return collected;
  ChooseVictims();
  job_.budget.SetExcess(job_.policy.window_excess());
  return OrderVictims() || collected;
}

void Evictor::ReviewRemoteRoom() {
  if (job_.now < review_room_at_) return;
  review_room_at_ = job_.now + kRoomReviewInterval;
  const PageCount room(job_.store.FreePages());
  if (room > kTuning.little_remote_room + job_.budget.pages()) job_.pages.KeepCopies();
  if (room < kTuning.little_remote_room && job_.pages.keeps_copies()) job_.pages.DropCopies(job_.spaces);
}

bool Evictor::Collect(bool spinning) {
  const bool low_pressure = job_.budget.free_pages() > job_.budget.headroom() / 4;
  bool worked = false;
  for (AddressSpace* space : job_.spaces.all()) {
    if (!space->HasOrders()) continue;
    Agent& agent = *space->agent();
    // On a busy host, an agent that yields its core does not get it back for a whole time slice.
    if (const bool yields = low_pressure && spinning;
        agent.channel().agent_yields.load(std::memory_order_relaxed) != yields)
      agent.channel().agent_yields = yields;
    worked = gate_.Run(*space) || worked;
    const bool was_stalled = agent.stalled();
    if (pending_.Collect(*space, low_pressure ? kOrdersBetweenFaults : AgentChannel::kOrders)) {
      if (job_.spaces.all().size() > kMostAgentsWithBuffers && !to_merge_.empty()) agent.Rest(job_.now);
      if (was_stalled) RetryRange(*space, kAllPages);
      worked = true;
    } else if (agent.DetectStall(job_.now)) {
      pending_.CancelRange(*space, kAllPages);
      worked = true;
    }
  }
  return worked;
}

bool Evictor::CanOrderBatch() const {
  size_t under_way = 0;
  for (const AddressSpace* space : job_.spaces.all()) {
    if (!space->Evictable()) continue;
    if (space->agent()->free_orders() < kBatch) return false;
    under_way += AgentChannel::kOrders - space->agent()->free_orders();
  }
  return job_.store.write_credits() > under_way || store_full_;
}

void Evictor::ChooseVictims() {
  victims_.clear();
  retried_.clear();
  progressed_ = false;
  trusts_protection_ = !job_.port.MayLoseWriteProtection();
  // Retries get half of a batch at most, so that many pinned pages cannot hold up the pages that can leave.
  const size_t most_frames =
      std::clamp<size_t>(kMostOrders / std::max<size_t>(job_.spaces.all().size(), 1), kFewestFrames, kBatch);
  while (retried_.size() < most_frames / 2) {
    const std::optional<FrameId> frame = retries_.Next(job_.now);
    if (!frame) break;
    if (job_.frames.unevictable(*frame) && !job_.frames.evicting(*frame) &&
        std::ranges::count(retried_, *frame) == 0)
      retried_.push_back(*frame);
  }
  for (const FrameId frame : retried_) Consider(frame);
  const bool reclaims = job_.budget.shortfall() == 0 && paging_out_ == 0;
  const size_t wanted = reclaims || job_.budget.shortfall() > 0
                            ? kBatch
                            : std::min<size_t>(retried_.size() + paging_out_, kBatch);
  size_t taken = 0;
  for (; retried_.size() + taken < wanted &&
         (retried_.size() + taken < most_frames || victims_.size() < kMostOrders);
       ++taken) {
    const std::optional<FrameId> frame = reclaims ? reclaimer_.TakeVictim() : job_.policy.TakeVictim();
    if (!frame) {
      paging_out_ = 0;
      break;
    }
    Consider(*frame);
  }
  retries_.NoteEvictions(taken);
  paging_out_ -= std::min(paging_out_, taken);
}

void Evictor::Consider(FrameId frame) {
  const PageNumber number = job_.policy.key(frame).page;
  FindHolders(frame);
  for (AddressSpace* space : holders_) {
    if (!trusts_protection_) job_.pages.MarkWritable(space->pages().Get(number));
  }
  const auto settling = [&](const AddressSpace* space) {
    return space->Unsettled(number) && job_.now - space->changes().since() < kLongestSettling;
  };
  if (std::ranges::any_of(holders_, settling)) return job_.frames.Requeue(frame);
  // Waiting for a process that starts or ends would stop all eviction in a job that forks without pause. If
  // the process stays, it is charged for the page later.
  const auto passing = [&](const AddressSpace* space) { return space->StartingOrEnding(job_.now); };
  if (!std::ranges::all_of(holders_,
                           [&](AddressSpace* space) { return passing(space) || CanLeave(*space, number); })) {
    progressed_ = progressed_ || !job_.frames.unevictable(frame);
    return pending_.RetryLater(frame);
  }
  for (AddressSpace* space : holders_) {
    if (passing(space)) {
      job_.pages.Uncharge(*space, space->pages().Get(number));
    } else {
      victims_.push_back({space->id(), number});
    }
  }
  if (holders_.size() > 2) to_merge_.push_back(number);
  progressed_ = true;
}

void Evictor::FindHolders(FrameId frame) {
  const PageKey key = job_.policy.key(frame);
  const auto holds = [&](const AddressSpace* space) {
    const Page* page = space->pages().Find(key.page);
    return page != nullptr && page->is(PageState::kResident) && page->frame() == frame;
  };
  holders_.clear();
  AddressSpace* first = job_.spaces.Find(key.space);
  if (first != nullptr && holds(first) && job_.HasOwnFrame(*first, key.page))
    return holders_.push_back(first);
  std::ranges::copy_if(job_.spaces.all(), std::back_inserter(holders_), holds);
}

bool Evictor::CanLeave(AddressSpace& space, PageNumber number) {
  const auto held = [&](const Hold& hold) { return hold.pages.Contains(number); };
  if (!space.Evictable() || space.Unsettled(number) || std::ranges::any_of(holds_, held) ||
      space.advice().At(number).keep_local())
    return false;
  if (!store_full_) return true;
  if (holders_.size() > 1) return !can_move_ && !space.pages().Find(number)->dirty();
  Page& page = space.pages().Get(number);
  if (page.dirty() && page.stored() && !job_.store.Shared(page.slot())) job_.pages.MarkDirty(page);
  return !page.dirty() && !(page.shared() && can_move_);
}

// Without this, a page that leaves 500 workers would cost 500 entries from then on.
void Evictor::MergeTables() {
  for (; to_merge_.size() > job_.budget.evicting().value(); to_merge_.pop_front()) {
    const auto leaf = [](PageNumber number) { return Index(number) / PageTable::kLeafPages.value(); };
    if (to_merge_.size() > 1 && leaf(to_merge_[0]) == leaf(to_merge_[1])) continue;
    const std::vector<AddressSpace*>& spaces = job_.spaces.all();
    for (size_t i = 1; i < spaces.size(); ++i) spaces[i]->pages().Merge(spaces[i - 1]->pages(), to_merge_[0]);
  }
}

bool Evictor::OrderVictims() {
  std::ranges::sort(victims_);
  bool in_one_mapping = false;
  for (size_t i = 0; i < victims_.size();) {
    AddressSpace& space = *job_.spaces.Find(victims_[i].space);
    if (i == 0 || victims_[i - 1].space != space.id()) {
      const auto last = std::ranges::upper_bound(victims_, space.id(), {}, &PageKey::space) - 1;
      in_one_mapping = can_move_ && space.memory().FindMapping({victims_[i].page, last->page + 1}) == 0;
    }
    PageRange run = OnePage(victims_[i].page);
    const bool shared = space.pages().Get(run.begin).shared();
    for (++i; i < victims_.size() && victims_[i] == PageKey{space.id(), run.end}; ++i, ++run.end) {
      if (space.pages().Get(run.end).shared() != shared) break;
    }
    OrderRun(space, run, in_one_mapping);
    if (i < victims_.size() && victims_[i].space == space.id()) continue;
    DropEviction::AnswerAboutPins(*space.agent(), job_.now);
    gate_.Run(space);
  }
  return progressed_;
}

bool Evictor::NeedsProtection(AddressSpace& space, PageNumber number) const {
  const Page& page = space.pages().Get(number);
  // For a shared page, the call also proves that a child did inherit the mapping.
  return can_move_ &&
         (page.shared() || (page.dirty() && space.agent()->port().MayHaveHazards(space.Reported(number))));
}

void Evictor::OrderRun(AddressSpace& space, PageRange run, bool registered) {
  // The kernel does not move a page that a fork has shared, so the agent first makes it its process's own.
  const bool unshare = can_move_ && space.pages().Get(run.begin).shared();
  bool protect = false;
  for (PageNumber number = run.begin; number < run.end && !protect; ++number)
    protect = NeedsProtection(space, number);
  // shmat can replace a mapping without an event. The kernel would move pages out of the next one there,
  // though that is not registered. It does not protect them.
  protect = protect || (can_move_ && !registered && space.memory().FindMapping(run) != 0);
  const int error = protect ? space.memory().Protect(run) : 0;
  for (PageNumber number = run.begin; number < run.end; ++number) {
    Page& page = space.pages().Get(number);
    if (unshare) job_.pages.MarkWritable(page);
    if (error == 0) {
      pending_.Issue(space, number, page, unshare);
    } else if (error == ENOENT && run.size() > 1) {
      OrderRun(space, OnePage(number), false);
    } else if (error == ENOENT) {
      job_.pages.Discard(space, page);
    } else {
      job_.pages.Separate({space.id(), number}, page, Admission::kMiss);
      // Another process that shared the frame may have got an order, and had it withheld.
      job_.frames.SetEvicting(page.frame(), false);
      error == EAGAIN ? job_.frames.Requeue(page.frame()) : pending_.RetryLater(page.frame());
    }
  }
  if (error == ESRCH) space.End();
}

Time Evictor::Deadline() const {
  const auto watched = [](const AddressSpace* space) {
    return space->HasOrders() && !space->agent()->stalled();
  };
  return std::min(gate_.Deadline(), std::ranges::any_of(job_.spaces.all(), watched)
                                        ? job_.now + Agent::kStallCheckInterval
                                        : Time::max());
}

bool Evictor::RoomIsComing() const {
  if (drops_.LockedOut() || gate_.Blocked() || job_.all_local) return false;
  return job_.policy.candidates() > 0 || job_.budget.incoming() > 0 ||
         std::ranges::any_of(job_.spaces.all(), [](const AddressSpace* space) {
           return space->Evictable() && space->HasOrders();
         });
}

void Evictor::PageOut(AddressSpace& space, PageRange pages) {
  space.pages().VisitAll(pages, [&](PageNumber number, const Page& page) {
    if (!page.is(PageState::kResident) || space.advice().At(number).keep_local()) return;
    if (job_.frames.unevictable(page.frame())) job_.frames.Requeue(page.frame());
    job_.policy.Demote(page.frame());
    ++paging_out_;
  });
}

void Evictor::RetryRange(AddressSpace& space, PageRange pages) {
  if (job_.budget.unevictable() == 0) return;
  space.pages().VisitAll(pages, [&](PageNumber, const Page& page) {
    if (page.is(PageState::kResident) && job_.frames.unevictable(page.frame()))
      job_.frames.Requeue(page.frame());
  });
}

void Evictor::ReleaseHold(SpaceId writer, PageRange pages) {
  if (const auto hold = std::ranges::find(holds_, Hold{writer, pages}); hold != holds_.end())
    holds_.erase(hold);
  for (AddressSpace* space : job_.spaces.all()) RetryRange(*space, pages);
}

void Evictor::Forget(SpaceId space) {
  reclaimer_.Forget(space);
  std::erase_if(holds_, [&](const Hold& hold) { return hold.writer == space; });
}

}  // namespace farheap
