#include "pager/core/mapping/inherited_pages.h"

#include "pager/core/mapping/earlier_forks.h"

namespace farheap {
namespace {

// Most children exec or exit within this time, and until they write, their pages are their parent's.
constexpr Duration kGrace = std::chrono::milliseconds(50);
// Keeps a sparse terabyte from filling the page table.
constexpr PageCount kMaxGuessedPages{16 * kGiB / kPageSize};

bool HasPagesToCharge(const AddressSpace& space) { return space.uncharged() > 0 && space.Evictable(); }

// The parent's page, unless the parent has written it since the fork.
const Page* Original(AddressSpace& parent, PageNumber number) {
  if (parent.pages().StateOf(number) == PageState::kUntouched) return nullptr;
  const Page& page = parent.pages().Get(number);
  return page.present() && !page.shared() ? nullptr : &page;
}

}  // namespace

void InheritedPages::Adopt(AddressSpace& space, PageRange pages) {
  std::vector<PageEntry> entries(std::min<size_t>(pages.size().value(), Mailbox::kMaxAdoptPages));
  pages.end = pages.begin + PageCount(entries.size());
  if (!space.memory().ReadEntries(pages.begin, entries)) entries.clear();
  Adopt(space, pages, entries, space.parent ? job_.spaces.Find(*space.parent) : nullptr);
}

void InheritedPages::Adopt(AddressSpace& space, PageRange pages, std::span<const PageEntry> entries,
                           AddressSpace* parent) {
  if (entries.empty() && space.uncharged() > kMaxGuessedPages) return;
  if (parent == &space) parent = nullptr;
  for (PageNumber number = pages.begin; number < pages.end; ++number) {
    const bool present = entries.empty() || entries[(number - pages.begin).value()] == PageEntry::kPage;
    if (present && space.pages().StateOf(number) == PageState::kUntouched)
      job_.pages.Adopt(space, space.pages().Get(number),
                       parent != nullptr ? Original(*parent, number) : nullptr);
  }
  if (parent == nullptr) return;
  forks_.Protect(space);
  // The child before this one has probably adopted the same.
  const std::vector<AddressSpace*>& all = job_.spaces.all();
  const auto own = std::ranges::find(all, &space);
  for (PageCount i; own != all.begin() && i < pages.size(); i += PageTable::kLeafPages)
    space.pages().Merge(own[-1]->pages(), pages.begin + i);
}

bool InheritedPages::Run() {
  if (job_.now < job_.attached_at) return false;
  for (AddressSpace* space : job_.spaces.all()) {
    if (!HasPagesToCharge(*space) || job_.now - space->since() < kGrace) continue;
    if (job_.now < job_.charge_from && space->uncharged() > job_.budget.free_pages()) continue;
    // Found memory can grow without a fault. So its pages take half of the room even while faults wait for
    // it.
    const PageCount free = job_.budget.free_pages();
    if (free < (space->habits().has_found ? 2 : job_.budget.headroom() / 2)) continue;
    if (next_.space != space->id() || next_.page == kAllPages.end) next_ = {space->id(), {}};
    PageCount left = space->habits().has_found ? std::min(PageCount(4 * AgentChannel::kBatch), free / 2)
                                               : std::min(PageCount(AgentChannel::kBatch), free);
    EarlierForks forks(job_);
    next_.page =
        space->pages().VisitWhile({next_.page, kAllPages.end}, [&](PageNumber number, const Page& page) {
          if (!page.is(PageState::kResidentUncharged)) return true;
          forks.Charge(*space, number, page.in_use() ? Admission::kFirstTouch : Admission::kCold);
          return (left -= 1) > 0;
        });
    return true;
  }
  return false;
}

Time InheritedPages::Deadline() const {
  if (job_.now < job_.attached_at) return job_.attached_at;
  if (job_.now < job_.charge_from) return job_.charge_from;
  Time deadline = Time::max();
  for (const AddressSpace* space : job_.spaces.all()) {
    if (HasPagesToCharge(*space) && job_.now < space->since() + kGrace)
      deadline = std::min(deadline, space->since() + kGrace);
  }
  return deadline;
}

}  // namespace farheap
