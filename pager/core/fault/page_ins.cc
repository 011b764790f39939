#include "pager/core/fault/page_ins.h"

#include <algorithm>

#include "pager/core/fault/fingerprint.h"

namespace farheap {
namespace {

constexpr size_t kTransfers = 256;
constexpr size_t kKeptForFaults = 128;
// Prefetched pages go in by this many system calls at a time, with a look for faults in between.
constexpr size_t kCopiesAtOnce = 32;
constexpr size_t kSharedCopyPages = 16;

constexpr uint64_t Bit(size_t index) { return uint64_t{1} << index; }

// Decides which pages come back writable. A wrong guess makes a page dirty, so none is made for one that a
// fork has `shared`, which would be stored twice, or in a process that hides pages, where it could not leave.
void ForeseeWrites(AddressSpace& space, std::span<const PageNumber> pages, uint64_t shared, bool writable) {
  using Guess = WriteGuess::Advice;
  const bool hides = space.agent && space.agent->channel().hides_pages;
  const Guess guess = writable || hides ? Guess::kProtect : space.write_guess.ForFetch();
  for (size_t i = 0; i < pages.size(); ++i) {
    Page& page = space.pages.Get(pages[i]);
    page.rewritten = (page.rewritten || guess == Guess::kWritable) && !hides && (shared & Bit(i)) == 0;
    page.sampled = !page.rewritten && guess == Guess::kSample;
    if (page.sampled) space.write_guess.Sampled();
  }
}

}  // namespace

PageIns::PageIns(PageStates& states, Store& store, Statistics& statistics, size_t helpers)
    : states_(states), store_(store), statistics_(statistics), copy_threads_(helpers), page_ins_(kTransfers) {
  for (PageIn& transfer : page_ins_) free_.push_back(&transfer);
  arrived_.reserve(kTransfers);
}

bool PageIns::Start(AddressSpace& space, std::span<const PageNumber> pages, std::optional<PageNumber> missed,
                    bool writable) {
  if (free_.size() <= (missed ? 0 : kKeptForFaults)) return false;
  PageIn& transfer = *free_.back();
  uint64_t shared = 0;
  for (size_t i = 0; i < pages.size(); ++i) {
    transfer.pages[i] = pages[i];
    transfer.slots[i] = space.pages.Get(pages[i]).slot;
    if (store_.Shared(transfer.slots[i])) shared |= Bit(i);
  }
  const auto tag = static_cast<uint64_t>(&transfer - page_ins_.data());
  if (!store_.Fetch({transfer.slots.data(), pages.size()}, tag,
                    missed ? Urgency::kDemand : Urgency::kAhead)) {
    return false;
  }
  free_.pop_back();
  transfer.space = &space;
  transfer.started_at = polls_;
  transfer.missed = missed;
  transfer.writable = writable;
  transfer.count = pages.size();
  transfer.pending = UINT64_MAX >> (64 - pages.size());
  for (size_t i = 0; i < pages.size(); ++i) {
    store_.Retain(transfer.slots[i]);
    space.pages.Get(pages[i]).state = PageState::kFetching;
  }
  ForeseeWrites(space, pages, shared, writable);
  states_.Reserve(pages.size());
  statistics_.pages_fetched += pages.size();
  statistics_.pages_prefetched += pages.size() - (missed ? 1 : 0);
  return true;
}

bool PageIns::Run(bool alone) {
  share_work_ = !alone && copy_threads_.helpers() > 0;
  std::array<Arrival, 8> arrivals;
  const size_t count = store_.Poll(arrivals);
  for (const Arrival& arrival : std::span(arrivals).first(count)) {
    // The job is about to be stopped, and its faults wait for that.
    if (arrival.lost != 0) continue;
    PageIn& transfer = page_ins_[arrival.tag];
    transfer.arrival = arrival;
    if (transfer.missed) instant_ = transfer.started_at == polls_;
    arrived_.push_back(&transfer);
  }
  ++polls_;
  bool worked = count > 0;
  for (PageIn* transfer : arrived_) {
    if (transfer->missed) worked = Install(*transfer) || worked;
  }
  for (PageIn* transfer : arrived_) {
    if (transfer->missed || !Install(*transfer)) continue;
    worked = true;
    break;
  }
  std::erase_if(arrived_, [&](PageIn* transfer) {
    if (transfer->pending != 0) return false;
    Close(*transfer);
    return true;
  });
  return worked;
}

bool PageIns::Shared(const PageIn& transfer) const {
  // Scattered pages cost the agent more to evict than the pager to install, so it needs the spare core more.
  return share_work_ && transfer.count >= 2 * kSharedCopyPages &&
         transfer.pages[transfer.count - 1] - transfer.pages[0] < 2 * transfer.count;
}

bool PageIns::Install(PageIn& transfer) {
  const uint64_t before = transfer.pending;
  std::array<Copy, kCopiesAtOnce> copies;
  const std::span<Copy> planned(copies.data(), Plan(transfer, copies));
  if (Shared(transfer) && planned.size() > 1) {
    copy_threads_.Fill(transfer.space->userfault, planned);
  } else {
    for (Copy& copy : planned) transfer.space->userfault.Fill(copy);
  }
  for (const Copy& copy : planned) Apply(transfer, copy);
  return transfer.pending != before;
}

size_t PageIns::Plan(PageIn& transfer, std::span<Copy> copies) {
  const size_t longest = Shared(transfer) ? kSharedCopyPages : kMaxPages;
  size_t count = 0;
  for (size_t i = 0; i < transfer.count; ++i) {
    if ((transfer.pending & Bit(i)) == 0) continue;
    const PageNumber number = transfer.pages[i];
    const Page* page = transfer.space != nullptr ? transfer.space->pages.Find(number) : nullptr;
    if (page == nullptr || page->state != PageState::kFetching || page->slot != transfer.slots[i]) {
      Settle(transfer, i, false);
      continue;
    }
    if (transfer.space->Unsettled(number)) continue;
    const bool writable =
        transfer.writable || page->rewritten || transfer.space->advice.At(number).keep_local();
    const std::byte* bytes = transfer.arrival.bytes.data() + i * kPageSize;
    Copy* last = count > 0 ? &copies[count - 1] : nullptr;
    if (last != nullptr && last->pages.end == number && last->writable == writable &&
        last->bytes + last->pages.size() * kPageSize == bytes && last->pages.size() < longest) {
      ++last->pages.end;
    } else if (count < copies.size()) {
      copies[count++] = {.pages = {number, number + 1}, .bytes = bytes, .writable = writable, .wake = false};
    } else {
      break;
    }
    if (transfer.missed == number) copies[count - 1].wake = true;
  }
  return count;
}

void PageIns::Apply(PageIn& transfer, const Copy& copy) {
  AddressSpace& space = *transfer.space;
  const auto first = static_cast<size_t>(copy.bytes - transfer.arrival.bytes.data()) / kPageSize;
  const auto admit = [&](size_t offset, bool writable) {
    const PageNumber number = copy.pages.begin + offset;
    Page& page = space.pages.Get(number);
    states_.Admit(space, number, page, transfer.missed == number ? Admission::kMiss : Admission::kPrefetch);
    if (!writable) return;
    states_.MarkDirty(page);
    if (!page.rewritten) return;
    page.watched = true;
    page.set_fingerprint(Fingerprint(PageBytes(copy.bytes + offset * kPageSize, kPageSize)));
  };
  for (size_t offset = 0; offset < copy.done; ++offset) {
    admit(offset, copy.writable);
    Settle(transfer, first + offset, true);
  }
  if (copy.done == copy.pages.size() || copy.error == EAGAIN || copy.error == ENOMEM) return;
  if (copy.error == EEXIST) {
    // A fork copied it while it was being dropped, so it is write-protected and the same.
    admit(copy.done, false);
  } else {
    // The mapping has gone, and an event will say where.
    space.pages.Get(copy.pages.begin + copy.done).state = PageState::kRemote;
    space.ended = space.ended || copy.error == ESRCH;
  }
  Settle(transfer, first + copy.done, false);
}

void PageIns::Settle(PageIn& transfer, size_t index, bool installed) {
  transfer.pending &= ~Bit(index);
  states_.Unreserve(1);
  const PageNumber number = transfer.pages[index];
  // The fault that started a transfer counts on it for its wake-up.
  if (!installed && transfer.missed == number && transfer.space != nullptr) {
    transfer.space->userfault.Wake({number, number + 1});
  }
}

void PageIns::Close(PageIn& transfer) {
  for (size_t i = 0; i < transfer.count; ++i) store_.Release(transfer.slots[i]);
  store_.Recycle(transfer.arrival);
  transfer.space = nullptr;
  free_.push_back(&transfer);
}

void PageIns::Forget(SpaceId space) {
  for (PageIn& transfer : page_ins_) {
    if (transfer.space != nullptr && transfer.space->id == space) transfer.space = nullptr;
  }
}

}  // namespace farheap
