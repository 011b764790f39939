#include "pager/core/evict/evictor.h"

#include <iterator>

namespace farheap {
namespace {

constexpr uint32_t kBatch = AgentChannel::kBatch;
// While there is room and misses come alone, only so many pages are stored before the next look for faults.
constexpr uint32_t kOrdersBetweenFaults = 4;
// A frame takes an order in each process that shares it, and each order takes a buffer. A batch ends at this
// many orders, or at a quarter of the budget, but has enough frames to be worth waking the agents.
constexpr size_t kMostOrders = 4096;
constexpr int64_t kMostOwed = 1024;
constexpr size_t kFewestFrames = 16;
constexpr size_t kMostRunsToAskSingly = 6;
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
  const bool lone_misses = low_pressure && job_.budget.run() < PageCount(kBatch);
  const uint32_t most = lone_misses ? kOrdersBetweenFaults : AgentChannel::kOrders;
  bool worked = false;
  PageCount stuck;
  for (AddressSpace* space : job_.spaces.all()) {
    if (!space->HasOrders()) continue;
    Agent& agent = *space->agent();
    // On a busy host, an agent that yields its core does not get it back for a whole time slice.
    if (const bool yields = low_pressure && spinning;
        agent.channel().agent_yields.load(std::memory_order_relaxed) != yields)
      agent.channel().agent_yields = yields;
    worked = gate_.Run(*space) || worked;
    const bool was_stalled = agent.stalled();
    if (pending_.Collect(*space, most)) {
      if (was_stalled) RetryRange(*space, kAllPages);
      worked = true;
    } else if (agent.DetectStall(job_.now)) {
      pending_.CancelRange(*space, kAllPages);
      worked = true;
    }
    if (agent.stalled()) agent.ForEachOpen([&](uint16_t) { stuck += 1; });
  }
  job_.budget.SetStuck(stuck);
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
  const size_t most_orders = std::clamp<size_t>(job_.budget.pages().value() / 4, kBatch, kMostOrders);
  // Retries get half of a batch at most, so that many pinned pages cannot hold up the pages that can leave.
  const size_t most_frames =
      std::clamp<size_t>(most_orders / std::max<size_t>(job_.spaces.all().size(), 1), kFewestFrames, kBatch);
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
  // Postponed pages leave in batches of their own, which cost about as much as the paging of the others has
  // cost meanwhile. So they cannot keep the others short of room for ever.
  const bool takes_postponed = !reclaims && paging_out_ == 0 && orders_owed_ == kMostOwed;
  size_t taken = 0;
  for (; retried_.size() + taken < wanted &&
         (retried_.size() + taken < most_frames || victims_.size() < most_orders);
       ++taken) {
    const std::optional<FrameId> postponed = takes_postponed ? job_.policy.TakePostponed() : std::nullopt;
    const std::optional<FrameId> frame = postponed  ? postponed
                                         : reclaims ? reclaimer_.TakeVictim()
                                                    : job_.policy.TakeVictim();
    if (!frame) {
      paging_out_ = 0;
      break;
    }
    if (reclaims || paging_out_ > 0) {
      Consider(*frame);
    } else if (!Spare(*frame)) {
      taken += ConsiderNeighbours(*frame, wanted - retried_.size() - taken - 1);
      Consider(*frame);
    }
  }
  NoteMisses();
  retries_.NoteEvictions(taken);
  paging_out_ -= std::min(paging_out_, taken);
}

void Evictor::NoteMisses() {
  const uint64_t misses = job_.statistics.demand_misses;
  orders_owed_ +=
      static_cast<int64_t>((misses - std::exchange(misses_counted_, misses)) * kTuning.orders_for_a_miss);
  // A long debt would keep them from leaving long after the job has changed.
  orders_owed_ = std::clamp<int64_t>(orders_owed_, -4 * kMostOwed, kMostOwed);
}

bool Evictor::Spare(FrameId frame) {
  if (job_.awaited.Has(job_.policy.key(frame), job_.now)) {
    job_.Count(RareBranch::kAwaitedPageKept);
    job_.frames.Requeue(frame);
    return progressed_ = true;
  }
  if (job_.spaces.all().size() < kTuning.many_sharers || !job_.policy.MayPostpone(frame)) return false;
  // Each process would have to evict the page, and each that needs it would then fetch a copy of its own.
  FindHolders(frame);
  if (holders_.size() < kTuning.many_sharers) return false;
  job_.policy.Postpone(frame);
  return progressed_ = true;
}

// A run of pages leaves by the same calls and the same flush as one.
size_t Evictor::ConsiderNeighbours(FrameId victim, size_t most) {
  const PageKey key = job_.policy.key(victim);
  const AddressSpace* space = job_.spaces.Find(key.space);
  size_t count = 0;
  for (const bool up : {true, false}) {
    for (PageNumber number = key.page; space != nullptr && count < most; ++count) {
      number = up ? number + 1 : number - 1;
      if (!job_.HasOwnFrame(*space, number) || job_.awaited.Has({key.space, number}, job_.now)) break;
      const FrameId frame = space->pages().Find(number)->frame();
      if (!job_.policy.TakeAlong(victim, frame)) break;
      Consider(frame);
    }
  }
  return count;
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
  const auto short_lived = [&](const AddressSpace* space) { return space->StartingOrEnding(job_.now); };
  if (!std::ranges::all_of(
          holders_, [&](AddressSpace* space) { return short_lived(space) || CanLeave(*space, number); })) {
    progressed_ = progressed_ || !job_.frames.unevictable(frame);
    return pending_.RetryLater(frame);
  }
  for (AddressSpace* space : holders_) {
    if (short_lived(space)) {
      job_.pages.Uncharge(*space, space->pages().Get(number));
    } else {
      victims_.push_back({space->id(), number});
    }
  }
  const auto orders = static_cast<int64_t>(holders_.size());
  orders_owed_ += holders_.size() < kTuning.many_sharers ? orders : -orders;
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
  for (std::span<const PageKey> rest = victims_; !rest.empty();) {
    AddressSpace& space = *job_.spaces.Find(rest.front().space);
    const std::span<const PageKey> own(rest.begin(),
                                       std::ranges::upper_bound(rest, space.id(), {}, &PageKey::space));
    OrderPages(space, own);
    DropEviction::AnswerAboutPins(*space.agent(), job_.now);
    gate_.Run(space);
    rest = rest.subspan(own.size());
  }
  return progressed_;
}

// One call shows that many runs are registered, if they lie in one mapping. The widest gap is the likeliest
// place for a mapping to end.
void Evictor::OrderPages(AddressSpace& space, std::span<const PageKey> pages) {
  size_t runs = 1;
  size_t widest = 1;
  const auto gap = [&](size_t i) { return pages[i].page - pages[i - 1].page; };
  for (size_t i = 1; i < pages.size(); ++i) {
    runs += gap(i) > 1 ? 1 : 0;
    if (gap(i) > gap(widest)) widest = i;
  }
  const int error = can_move_ && runs > 1
                        ? space.memory().FindMapping({pages.front().page, pages.back().page + 1})
                        : EINVAL;
  if (error == ENOENT && runs > kMostRunsToAskSingly) {
    OrderPages(space, pages.first(widest));
    return OrderPages(space, pages.subspan(widest));
  }
  for (size_t i = 0; i < pages.size();) {
    PageRange run = OnePage(pages[i].page);
    const bool shared = space.pages().Get(run.begin).shared();
    for (++i; i < pages.size() && pages[i].page == run.end && space.pages().Get(run.end).shared() == shared;
         ++i)
      ++run.end;
    OrderRun(space, run, error == 0);
  }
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
