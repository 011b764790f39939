#include "pager/core/state/page_states.h"

#include "common/base/check.h"
#include "common/base/format.h"

namespace farheap {
namespace {

using enum PageState;

constexpr const char* kStateNames[] = {"untouched", "resident", "uncharged", "evicting",
                                       "remote",    "fetching", "lost"};

template <typename... States>
constexpr unsigned Set(States... states) {
  return ((1U << static_cast<unsigned>(states)) | ...);
}

constexpr unsigned kTouched = Set(kResident, kResidentUncharged, kEvicting, kRemote, kFetching, kLost);

struct Transition {
  const char* name;
  unsigned from;
  unsigned to;
  const char* when;
};

constexpr Transition kFillZeros{"FillZeros", Set(kUntouched), Set(kResident),
                                "a first touch, of this page or one near it"};
constexpr Transition kAdopt{
    "Adopt", Set(kUntouched), Set(kResident, kResidentUncharged),
    "the process had the page before it attached; resident if it shares its parent's frame"};
constexpr Transition kInherit{
    "Inherit", Set(kUntouched), Set(kRemote, kLost),
    "a fork copies a page that is coming or going, or a remap may have moved a far page"};
constexpr Transition kCharge{
    "Charge", Set(kResidentUncharged), Set(kResident),
    "the process writes the page, there is room for it, or another process has its frame"};
constexpr Transition kUncharge{
    "Uncharge", Set(kResident), Set(kResidentUncharged),
    "its frame is to be freed while its process starts or ends, or it leaves a shared frame by `mremap`"};
constexpr Transition kStartEviction{"StartEviction", Set(kResident), Set(kEvicting),
                                    "the agent gets an order"};
constexpr Transition kCancelEviction{"CancelEviction", Set(kEvicting), Set(kResident),
                                     "the order failed, or the page is needed"};
constexpr Transition kFinishEviction{"FinishEviction", Set(kEvicting), Set(kRemote, kUntouched),
                                     "the page has left; untouched if it was all zeros"};
constexpr Transition kStartFetch{"StartFetch", Set(kRemote), Set(kFetching), "a miss or a prefetch"};
constexpr Transition kCancelFetch{"CancelFetch", Set(kFetching), Set(kRemote),
                                  "its mapping has moved or gone"};
constexpr Transition kInstall{"Install", Set(kFetching), Set(kResident),
                              "the kernel has taken the fetched page"};
constexpr Transition kMove{"Move", kTouched & ~Set(kFetching), Set(kUntouched),
                           "`mremap` gives the page and its state to another address"};
constexpr Transition kDiscard{"Discard", kTouched, Set(kUntouched), "the program has given the page up"};
constexpr Transition kLose{"Lose", Set(kEvicting, kRemote, kFetching), Set(kLost),
                           "its contents can no longer be known"};

void CheckFrom(const Transition& transition, const Page& page) {
  if ((transition.from & Set(page.state())) != 0) return;
  FailCheck(Format("{} can start from a page that is {}", transition.name,
                   kStateNames[static_cast<size_t>(page.state())]));
}

// Returns `to`.
PageState Take(const Transition& transition, const Page& page, PageState to) {
  CheckFrom(transition, page);
  Check((transition.to & Set(to)) != 0, "a transition ends in one of its own states");
  return to;
}

std::string Names(unsigned states) {
  std::string names;
  for (size_t i = 0; i < std::size(kStateNames); ++i) {
    if ((states >> i & 1U) != 0) names.append(names.empty() ? "" : ", ").append(kStateNames[i]);
  }
  return names;
}

}  // namespace

std::string PageStates::TransitionTable() {
  std::string rows;
  for (const Transition& row :
       {kFillZeros, kAdopt, kInherit, kCharge, kUncharge, kStartEviction, kCancelEviction, kFinishEviction,
        kStartFetch, kCancelFetch, kInstall, kMove, kDiscard, kLose}) {
    rows += Format("| `{}` | {} | {} | {} |\n", row.name, Names(row.from), Names(row.to), row.when);
  }
  return rows;
}

void PageStates::FillZeros(AddressSpace& space, PageNumber number) {
  Page& page = space.pages().Get(number);
  page.state_ = Take(kFillZeros, page, kResident);
  page.may_be_zeros_ = space.MayVanish(number);
  TakeFrame(page, {space.id(), number}, Admission::kFirstTouch, {});
}

void PageStates::Adopt(AddressSpace& space, Page& page, const Page* original) {
  const bool same_frame = original != nullptr && original->is(kResident);
  page.state_ = Take(kAdopt, page, same_frame ? kResident : kResidentUncharged);
  page.shared_ = page.may_be_zeros_ = true;
  if (same_frame) page.wide_ = original->wide_;
  if (!same_frame) space.uncharged() += 1;
  // As it counts as writable, the page is compared with this copy before it is taken to be the same.
  if (original != nullptr) page.slot_ = original->slot_;
  page.writable_ = page.stored();
  OnCopied(page);
}

void PageStates::Inherit(const Page& original, bool stored, bool marked, Page& page) {
  page.state_ = Take(kInherit, page, stored ? kRemote : kLost);
  if (stored) page.slot_ = original.slot_;
  page.marked_ = marked;
  OnCopied(page);
}

void PageStates::Charge(AddressSpace& space, PageNumber number, Page& page, Admission admission) {
  page.state_ = Take(kCharge, page, kResident);
  page.looked_at_ = page.in_use_ = false;
  space.uncharged() -= 1;
  TakeFrame(page, {space.id(), number}, admission, {});
}

void PageStates::Join(AddressSpace& space, Page& page, FrameId frame) {
  page.state_ = Take(kCharge, page, kResident);
  page.looked_at_ = page.in_use_ = false;
  page.shared_ = true;
  page.wide_ = static_cast<uint32_t>(frame);
  space.uncharged() -= 1;
  frames_.AddEntry(frame);
}

void PageStates::Uncharge(AddressSpace& space, Page& page) {
  page.state_ = Take(kUncharge, page, kResidentUncharged);
  frames_.DropEntry(page.frame());
  space.uncharged() += 1;
}

void PageStates::StartEviction(Page& page, uint16_t order) {
  page.state_ = Take(kStartEviction, page, kEvicting);
  page.narrow_ = order;
  frames_.SetEvicting(page.frame(), true);
}

void PageStates::CancelEviction(PageKey key, Page& page) {
  page.state_ = Take(kCancelEviction, page, kResident);
  // The others go on leaving, and the agent may have made this page a copy already.
  const bool others_leave = frames_.entries(page.frame()) > 1;
  Separate(key, page, Admission::kMiss);
  if (others_leave) frames_.SetStored(page.frame(), true);
  frames_.SetEvicting(page.frame(), false);
  policy_.Rekey(page.frame(), key);
}

void PageStates::FinishEviction(Page& page) {
  Check(!page.writable_, "a page that has left was written back");
  page.state_ = Take(kFinishEviction, page, page.stored() ? kRemote : kUntouched);
  const bool found_shared = frames_.found_shared(page.frame());
  if (page.stored()) frames_.SetStored(page.frame(), true);
  const std::optional<EvictionHistory> history = frames_.DropEvictedEntry(page.frame());
  page.wide_ = history ? history->left_at : 0;
  page.narrow_ = history ? history->heat_and_reason : 0;
  page.shared_ = false;
  if (!page.stored()) page = Page();
  if (history) ++statistics_.pages_evicted;
  if (history && found_shared && page.stored()) ++statistics_.found_shared_pages_evicted;
}

void PageStates::StartFetch(Page& page) { page.state_ = Take(kStartFetch, page, kFetching); }

void PageStates::CancelFetch(Page& page) { page.state_ = Take(kCancelFetch, page, kRemote); }

void PageStates::Install(AddressSpace& space, PageNumber number, Page& page, Admission admission) {
  page.state_ = Take(kInstall, page, kResident);
  page.marked_ = false;
  page.may_be_zeros_ = space.MayVanish(number);
  TakeFrame(page, {space.id(), number}, admission, page.history());
}

void PageStates::Move(AddressSpace& space, Page& page, PageKey to, Page& place) {
  CheckFrom(kMove, page);
  Check(place.is(kUntouched), "a page moves to a free address");
  // The pages of a frame are found by their one address.
  if (page.is(kResident) && frames_.entries(page.frame()) > 1) Uncharge(space, page);
  place = std::exchange(page, Page());
  if (!place.is(kResident)) return;
  policy_.Rekey(place.frame(), to);
  if (frames_.unevictable(place.frame())) frames_.Requeue(place.frame());
}

void PageStates::Discard(AddressSpace& space, Page& page) {
  CheckFrom(kDiscard, page);
  Release(space, page);
}

void PageStates::Lose(AddressSpace& space, Page& page) {
  CheckFrom(kLose, page);
  Release(space, page);
  page.state_ = kLost;
}

void PageStates::MarkDirty(Page& page) {
  Check(page.present() || page.is(kEvicting), "a page that gives up its stored copy is here");
  if (page.stored()) store_.Release(std::exchange(page.slot_, Slot::kNone));
  if (page.has_frame()) frames_.SetStored(page.frame(), false);
  page.writable_ = false;
}

void PageStates::MarkWritable(Page& page, bool shared_copy) {
  Check(page.present(), "a page that may be written is here");
  if (page.dirty()) return;
  page.writable_ = true;
  // Releasing a copy that a fork has shared frees nothing.
  if (!keeps_copies_ && ++made_writable_ % kTuning.keep_copy_every != 0 && !shared_copy) MarkDirty(page);
}

void PageStates::DropCopies(const AddressSpaces& spaces) {
  keeps_copies_ = false;
  for (AddressSpace* space : spaces.all()) {
    PageTable& pages = space->pages();
    pages.VisitAll(kAllPages, [&](PageNumber number, const Page& page) {
      if (page.writable_ && pages.HoldsAlone(number) && !store_.Shared(page.slot_))
        MarkDirty(pages.Get(number));
    });
  }
}

void PageStates::NoteFirstWrite(AddressSpace& space, Page& page) {
  Check(page.is(kResident) && !page.dirty(), "a first write is to a clean page");
  ++statistics_.write_faults;
  page.rewritten_ = true;
  space.write_guess().Written();
  if (!frames_.unevictable(page.frame())) policy_.Touch(page.frame());
}

void PageStates::WriteBack(PageNumber number, Page& page, const NewPage& bytes) {
  Check(page.is(kEvicting), "a page that is written back is being evicted");
  if (page.dirty() && IsAllZero(bytes.bytes)) return MarkDirty(page);
  std::optional<Slot> written;
  if (page.shared_ && page.dirty() && has_forked_) {
    const Store::Stored stored = store_.PutOnce(page.slot_, bytes, static_cast<uint32_t>(Index(number)));
    page.rewritten_ = page.writable_ = false;
    page.slot_ = stored.slot;
    if (stored.written) written = stored.slot;
  } else if (page.stored()) {
    if (page.writable_) written = store_.Replace(page.slot_, bytes);
    page.writable_ = false;
    page.rewritten_ = written.has_value();
  } else {
    written = store_.Put(bytes);
  }
  if (!written) return;
  page.slot_ = *written;
  ++statistics_.pages_written;
}

void PageStates::Separate(PageKey key, Page& page, Admission admission) {
  Check(page.is(kResident), "a page that gets a frame of its own is resident");
  if (frames_.entries(page.frame()) == 1) return;
  const FrameId original = page.frame();
  frames_.DropEntry(original);
  TakeFrame(page, key, admission, {});
  policy_.Inherit(page.frame(), original);
}

void PageStates::OnCopied(const Page& page) {
  if (page.has_frame()) frames_.AddEntry(page.frame());
  if (page.stored()) store_.Retain(page.slot_);
}

void PageStates::OnFreed(const Page& page) {
  if (page.has_frame()) frames_.DropEntry(page.frame());
  if (page.stored()) store_.Release(page.slot_);
}

void PageStates::TakeFrame(Page& page, PageKey key, Admission admission, EvictionHistory history) {
  page.wide_ = static_cast<uint32_t>(frames_.Take(key, admission, history));
  frames_.SetStored(page.frame(), page.stored());
}

void PageStates::Release(AddressSpace& space, Page& page) {
  if (page.is(kResidentUncharged)) space.uncharged() -= 1;
  OnFreed(std::exchange(page, Page()));
}

}  // namespace farheap
