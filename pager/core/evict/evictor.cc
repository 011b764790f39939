#include "pager/core/evict/evictor.h"

#include <algorithm>
#include <tuple>

namespace farheap {
namespace {

// Most children exec or exit within this time, and until they write, their pages are their parent's.
constexpr Duration kInheritanceGrace = std::chrono::milliseconds(50);
constexpr uint32_t kPiecemealOrders = 4;

bool HasPagesToCount(const AddressSpace& space) { return space.uncounted > 0 && space.Evictable(); }

}  // namespace

Evictor::Evictor(AddressSpaces& spaces, PageStates& states, PendingEvictions& orders, RetryQueue& parking,
                 Store& store, bool can_move, const Time& now)
    : spaces_(spaces),
      states_(states),
      evictions_(orders),
      retry_queue_(parking),
      store_(store),
      can_move_(can_move),
      now_(now) {
  victims_.reserve(AgentChannel::kBatch);
}

bool Evictor::Run(bool piecemeal) {
  bool worked = Collect(piecemeal);
  worked = CountInheritedPages() || worked;
  if (states_.unevictable() == 0) retry_queue_.Clear();
  if (states_.free_pages() >= states_.headroom()) evictions_.ForgetGate();
  const bool was_full = std::exchange(store_full_, store_.Full());
  if (was_full && !store_full_) retry_queue_.TryAllSoon(now_);
  const bool retry = states_.resident() > states_.budget() && retry_queue_.Due(now_);
  if ((states_.Shortfall() > 0 || expelled_ > 0 || retry) && CanOrderBatch() && ChooseVictims()) {
    OrderVictims();
    worked = true;
  }
  return worked;
}

bool Evictor::Collect(bool piecemeal) {
  const bool low_pressure = states_.free_pages() > states_.headroom() / 4;
  bool worked = false;
  for (AddressSpace* space : spaces_.all()) {
    if (!space->agent || !space->agent->busy()) continue;
    space->agent->SetUnhurried(low_pressure);
    const bool was_stalled = space->agent->stalled();
    if (evictions_.Collect(*space, low_pressure && piecemeal ? kPiecemealOrders : AgentChannel::kOrders)) {
      if (was_stalled) RetryRange(*space, kEverything);
      worked = true;
    } else if (space->agent->DetectStall(now_)) {
      evictions_.CancelAll(*space);
      worked = true;
    }
  }
  return worked;
}

// They enter at the cold end and no faster than room is made, so they push out each other first.
bool Evictor::CountInheritedPages() {
  for (AddressSpace* space : spaces_.all()) {
    if (!HasPagesToCount(*space) || now_ - space->since < kInheritanceGrace) continue;
    if (states_.free_pages() < states_.headroom() / 2) return false;
    size_t left = std::min<size_t>(AgentChannel::kBatch, states_.free_pages());
    space->count_from =
        space->pages.VisitWhile({space->count_from, kEverything.end}, [&](PageNumber number, Page& page) {
          if (page.state != PageState::kResidentUncharged) return true;
          states_.Admit(*space, number, page, Admission::kCold);
          return --left > 0;
        });
    return true;
  }
  return false;
}

bool Evictor::CanOrderBatch() const {
  size_t under_way = 0;
  for (const AddressSpace* space : spaces_.all()) {
    if (!space->Evictable()) continue;
    if (space->agent->free_orders() < AgentChannel::kBatch) return false;
    under_way += AgentChannel::kOrders - space->agent->free_orders();
  }
  return store_.write_credits() > under_way || store_full_;
}

bool Evictor::ChooseVictims() {
  victims_.clear();
  // Retries share the batch, so that many pinned pages cannot hold up the pages that can leave.
  while (victims_.size() < AgentChannel::kBatch / 2) {
    const std::optional<PageKey> key = retry_queue_.Next(now_);
    if (!key) break;
    AddressSpace* space = spaces_.Find(key->space);
    const Page* page = space != nullptr ? space->pages.Find(key->page) : nullptr;
    if (page != nullptr && page->unevictable && page->state == PageState::kLocal) victims_.push_back(*key);
  }
  const size_t retries = victims_.size();
  const size_t wanted = states_.Shortfall() > 0 ? AgentChannel::kBatch
                                                : std::min<size_t>(retries + expelled_, AgentChannel::kBatch);
  while (victims_.size() < wanted) {
    const std::optional<FrameId> frame = states_.policy().TakeVictim();
    if (!frame) {
      expelled_ = 0;
      break;
    }
    victims_.push_back(states_.policy().key(*frame));
  }
  retry_queue_.NoteEvictions(victims_.size() - retries);
  expelled_ -= std::min(expelled_, victims_.size() - retries);
  return !victims_.empty();
}

bool Evictor::MustStay(const AddressSpace& space, PageNumber number, const Page& page) const {
  const bool needs_room = page.dirty() || (page.shared && can_move_);
  const auto covers = [&](const Shielded& shield) {
    return number - shield.pages.begin < shield.pages.size();
  };
  return !space.Evictable() || space.Unsettled(number) || space.advice.At(number).keep_local() ||
         (needs_room && store_full_) || std::any_of(shields_.begin(), shields_.end(), covers);
}

void Evictor::OrderVictims() {
  std::sort(victims_.begin(), victims_.end(), [](const PageKey& a, const PageKey& b) {
    return std::tie(a.space, a.page) < std::tie(b.space, b.page);
  });
  victims_.erase(std::unique(victims_.begin(), victims_.end()), victims_.end());
  std::erase_if(victims_, [&](const PageKey& key) {
    AddressSpace& space = *spaces_.Find(key.space);
    Page& page = space.pages.Get(key.page);
    if (!MustStay(space, key.page, page)) return false;
    evictions_.MarkUnevictable(space, key.page, page);
    return true;
  });
  for (size_t i = 0; i < victims_.size();) {
    AddressSpace& space = *spaces_.Find(victims_[i].space);
    PageRange run{victims_[i].page, victims_[i].page + 1};
    const bool shared = space.pages.Get(run.begin).shared;
    for (++i; i < victims_.size() && victims_[i] == PageKey{space.id, run.end}; ++i, ++run.end) {
      if (space.pages.Get(run.end).shared != shared) break;
    }
    OrderRun(space, run);
    if (i == victims_.size() || victims_[i].space != space.id) space.agent->Publish(now_);
  }
}

void Evictor::OrderRun(AddressSpace& space, PageRange run) {
  // MOVE refuses a page that fork has shared. The agent's write fault makes it ours again, and must not
  // need the pager. Unprotecting also proves that a child did inherit the mapping.
  const bool unshare = can_move_ && space.pages.Get(run.begin).shared;
  const int error = unshare ? space.userfault.Unprotect(run, false) : 0;
  if (error == ENOENT && run.size() > 1) {
    for (PageNumber number = run.begin; number < run.end; ++number) {
      states_.MarkDirty(space.pages.Get(number));
      OrderRun(space, {number, number + 1});
    }
    return;
  }
  for (PageNumber number = run.begin; number < run.end; ++number) {
    Page& page = space.pages.Get(number);
    if (unshare) states_.MarkDirty(page);
    if (error == 0) {
      evictions_.Issue(space, number, page, unshare);
    } else if (error == EAGAIN) {
      states_.Requeue(page);
    } else if (error == ESRCH) {
      states_.Uncount(space, page);
      space.ended = true;
    } else {
      evictions_.MarkUnevictable(space, number, page);
    }
  }
}

std::optional<Time> Evictor::Deadline() const {
  std::optional<Time> deadline;
  const auto offer = [&](Time time) { deadline = std::min(deadline.value_or(time), time); };
  for (const AddressSpace* space : spaces_.all()) {
    if (space->Evictable() && space->agent->busy()) offer(now_ + AgentLink::kStallCheckInterval);
    if (HasPagesToCount(*space) && now_ < space->since + kInheritanceGrace)
      offer(space->since + kInheritanceGrace);
  }
  return deadline;
}

bool Evictor::RoomIsComing() const {
  if (evictions_.Gated()) return false;
  if (states_.policy().candidates() > 0 || states_.incoming() > 0) return true;
  return std::any_of(spaces_.all().begin(), spaces_.all().end(),
                     [](const AddressSpace* space) { return space->Evictable() && space->agent->busy(); });
}

void Evictor::PageOut(AddressSpace& space, PageRange pages) {
  space.pages.ForEach(pages, [&](PageNumber number, Page& page) {
    if (page.state != PageState::kLocal || space.advice.At(number).keep_local()) return;
    if (page.unevictable) states_.Requeue(page);
    states_.policy().Demote(page.frame());
    ++expelled_;
  });
}

void Evictor::RetryRange(AddressSpace& space, PageRange pages) {
  if (states_.unevictable() == 0) return;
  space.pages.ForEach(pages, [&](PageNumber, Page& page) {
    if (page.unevictable && page.state == PageState::kLocal) states_.Requeue(page);
  });
}

void Evictor::ReleaseHold(SpaceId writer, PageRange pages) {
  const auto found = std::find_if(shields_.begin(), shields_.end(), [&](const Shielded& shield) {
    return shield.writer == writer && shield.pages.begin == pages.begin && shield.pages.end == pages.end;
  });
  if (found != shields_.end()) shields_.erase(found);
  for (AddressSpace* space : spaces_.all()) RetryRange(*space, pages);
}

bool Evictor::RecallEverywhere(PageRange pages) {
  bool settled = true;
  for (AddressSpace* space : spaces_.all()) {
    if (space->agent && space->agent->busy() && !evictions_.CancelRange(*space, pages)) settled = false;
  }
  return settled;
}

void Evictor::Forget(SpaceId space) {
  std::erase_if(shields_, [&](const Shielded& shield) { return shield.writer == space; });
}

}  // namespace farheap
