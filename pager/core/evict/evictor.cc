#include "pager/core/evict/evictor.h"

namespace farheap {
namespace {

constexpr uint32_t kBatch = AgentChannel::kBatch;
// While there is room, only so many pages are stored before the next look for faults.
constexpr uint32_t kOrdersBetweenFaults = 4;
constexpr Duration kRoomReviewInterval = std::chrono::milliseconds(20);
// Faults wait this long for the pages of an unmap to be freed, before those count as unevictable.
constexpr Duration kLongestSettling = std::chrono::seconds(1);

}  // namespace

bool Evictor::Run() {
  const Budget& budget = job_.budget;
  const bool collected = Collect();
  if (budget.unevictable() == 0) retries_.Clear();
  if (budget.free_pages() >= budget.headroom()) drops_.NoteProgress();
  const bool was_full = std::exchange(store_full_, job_.store.Full());
  if (was_full && !store_full_) retries_.TryAllSoon(job_.now);
  ReviewRemoteRoom();
  const bool retry = budget.resident() > budget.pages() && retries_.Due(job_.now);
  if ((budget.shortfall() == 0 && paging_out_ == 0 && !retry) || !CanOrderBatch()) return collected;
  ChooseVictims();
  return OrderVictims() || collected;
}

void Evictor::ReviewRemoteRoom() {
  if (job_.now < review_room_at_) return;
  review_room_at_ = job_.now + kRoomReviewInterval;
  const PageCount room(job_.store.FreePages());
  if (room > kTuning.little_remote_room + job_.budget.pages()) job_.pages.KeepCopies();
  if (room < kTuning.little_remote_room && job_.pages.keeps_copies()) job_.pages.DropCopies(job_.spaces);
}

bool Evictor::Collect() {
  const bool low_pressure = job_.budget.free_pages() > job_.budget.headroom() / 4;
  bool worked = false;
  for (AddressSpace* space : job_.spaces.all()) {
    if (!space->HasOrders()) continue;
    Agent& agent = *space->agent();
    if (agent.channel().low_pressure.load(std::memory_order_relaxed) != low_pressure)
      agent.channel().low_pressure = low_pressure;
    const bool was_stalled = agent.stalled();
    if (pending_.Collect(*space, low_pressure ? kOrdersBetweenFaults : AgentChannel::kOrders)) {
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
  // Retries get half of a batch at most, so that many pinned pages cannot hold up the pages that can leave.
  while (victims_.size() < kBatch / 2) {
    const std::optional<PageKey> key = retries_.Next(job_.now);
    if (!key) break;
    AddressSpace* space = job_.spaces.Find(key->space);
    const Page* page = space != nullptr ? space->pages().Find(key->page) : nullptr;
    if (page != nullptr && page->unevictable() && page->is(PageState::kResident)) victims_.push_back(*key);
  }
  const size_t retried = victims_.size();
  const size_t wanted =
      job_.budget.shortfall() > 0 ? kBatch : std::min<size_t>(retried + paging_out_, kBatch);
  while (victims_.size() < wanted) {
    const std::optional<FrameId> frame = job_.policy.TakeVictim();
    if (!frame) {
      paging_out_ = 0;
      break;
    }
    victims_.push_back(job_.policy.key(*frame));
  }
  retries_.NoteEvictions(victims_.size() - retried);
  paging_out_ -= std::min(paging_out_, victims_.size() - retried);
}

bool Evictor::Spare(PageKey key) {
  AddressSpace& space = *job_.spaces.Find(key.space);
  Page& page = space.pages().Get(key.page);
  const bool unsettled = space.Unsettled(key.page);
  if (unsettled && job_.now - space.unsettled_since() < kLongestSettling) {
    job_.pages.Requeue(page);
    return true;
  }
  if (store_full_ && page.dirty() && page.stored() && !job_.store.Shared(page.slot()))
    job_.pages.MarkDirty(page);
  const bool needs_store = page.dirty() || (page.shared() && can_move_);
  const bool held =
      std::ranges::any_of(holds_, [&](const Hold& hold) { return hold.pages.Contains(key.page); });
  if (space.Evictable() && !unsettled && !held && !space.advice().At(key.page).keep_local() &&
      !(needs_store && store_full_))
    return false;
  progressed_ = progressed_ || !page.unevictable();
  pending_.RetryLater(space, key.page, page);
  return true;
}

bool Evictor::OrderVictims() {
  progressed_ = false;
  std::ranges::sort(victims_);
  victims_.erase(std::unique(victims_.begin(), victims_.end()), victims_.end());
  std::erase_if(victims_, [&](PageKey key) { return Spare(key); });
  for (size_t i = 0; i < victims_.size();) {
    AddressSpace& space = *job_.spaces.Find(victims_[i].space);
    PageRange run = OnePage(victims_[i].page);
    const bool shared = space.pages().Get(run.begin).shared();
    for (++i; i < victims_.size() && victims_[i] == PageKey{space.id(), run.end}; ++i, ++run.end) {
      if (space.pages().Get(run.end).shared() != shared) break;
    }
    OrderRun(space, run);
    if (i < victims_.size() && victims_[i].space == space.id()) continue;
    DropEviction::AnswerAboutPins(*space.agent(), job_.now);
    space.agent()->Publish(job_.now);
  }
  return progressed_ || !victims_.empty();
}

void Evictor::OrderRun(AddressSpace& space, PageRange run) {
  // The kernel does not move a page that a fork has shared, so the agent first makes a write fault on it.
  // That fault must not need the pager. Unprotecting also proves that a child did inherit the mapping.
  const bool unshare = can_move_ && space.pages().Get(run.begin).shared();
  const int error = unshare ? space.memory().Unprotect(run, false) : 0;
  for (PageNumber number = run.begin; number < run.end; ++number) {
    Page& page = space.pages().Get(number);
    if (unshare) job_.pages.MarkWritable(page);
    if (error == 0) {
      pending_.Issue(space, number, page, unshare);
    } else if (error == ENOENT && run.size() > 1) {
      OrderRun(space, OnePage(number));
    } else if (error == EAGAIN) {
      job_.pages.Requeue(page);
    } else {
      pending_.RetryLater(space, number, page);
    }
  }
  if (error == ESRCH) space.End();
}

Time Evictor::Deadline() const {
  const auto watched = [](const AddressSpace* space) {
    return space->HasOrders() && !space->agent()->stalled();
  };
  return std::ranges::any_of(job_.spaces.all(), watched) ? job_.now + Agent::kStallCheckInterval
                                                         : Time::max();
}

bool Evictor::RoomIsComing() const {
  if (drops_.LockedOut()) return false;
  return job_.policy.candidates() > 0 || job_.budget.incoming() > 0 ||
         std::ranges::any_of(job_.spaces.all(), [](const AddressSpace* space) {
           return space->Evictable() && space->HasOrders();
         });
}

void Evictor::PageOut(AddressSpace& space, PageRange pages) {
  space.pages().ForEach(pages, [&](PageNumber number, Page& page) {
    if (!page.is(PageState::kResident) || space.advice().At(number).keep_local()) return;
    if (page.unevictable()) job_.pages.Requeue(page);
    job_.policy.Demote(page.frame());
    ++paging_out_;
  });
}

void Evictor::RetryRange(AddressSpace& space, PageRange pages) {
  if (job_.budget.unevictable() == 0) return;
  space.pages().ForEach(pages, [&](PageNumber, Page& page) {
    if (page.unevictable() && page.is(PageState::kResident)) job_.pages.Requeue(page);
  });
}

void Evictor::ReleaseHold(SpaceId writer, PageRange pages) {
  if (const auto hold = std::ranges::find(holds_, Hold{writer, pages}); hold != holds_.end())
    holds_.erase(hold);
  for (AddressSpace* space : job_.spaces.all()) RetryRange(*space, pages);
}

void Evictor::Forget(SpaceId space) {
  std::erase_if(holds_, [&](const Hold& hold) { return hold.writer == space; });
}

}  // namespace farheap
