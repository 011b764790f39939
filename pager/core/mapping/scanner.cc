#include "pager/core/mapping/scanner.h"

namespace farheap {

void Scanner::OnRemovalsOver(AddressSpace& space, uint64_t removals) {
  Scans& scans = space.scans();
  scans.removing.Slice(kAllPages).ForEach(kAllPages, [&](PageRange pages, uint64_t removal) {
    if (removal > removals) return;
    scans.removing.Assign(pages, 0);
    scans.wanted.Assign(pages, true);
  });
}

bool Scanner::Run(AddressSpace& space) {
  // A page that a madvise is about to drop must not be evicted first, or it would come back.
  if (space.Unsettled() || space.InMappingCall()) return false;
  Scans& scans = space.scans();
  PageRange pages = scans.wanted.FirstRun(kAllPages);
  if (!scans.wanted.At(pages.begin)) pages = scans.wanted.FirstRun({pages.end, kAllPages.end});
  pages = space.advice().FirstRun(scans.covered.FirstRun(scans.removing.FirstRun(pages)));
  pages.end = std::min(pages.end, pages.begin + PageCount(Mailbox::kMaxAdoptPages));
  if (scans.removing.At(pages.begin) == 0) {
    const auto part = FirstPart(space, pages);
    if (!part) return false;
    pages = part->first;
    if (!(part->second ? Compare(space, pages) : proofs_.DiscardUnregistered(space, pages))) return false;
    if (!part->second) scans.covered.Assign(pages, false);
    scans.dropped.Assign(pages, false);
  }
  scans.wanted.Assign(pages, false);
  return true;
}

std::optional<std::pair<PageRange, bool>> Scanner::FirstPart(AddressSpace& space, PageRange pages) {
  MemoryPort& memory = space.memory();
  int error = memory.FindMapping(pages);
  if (error == ENOENT && pages.size() > 1) {
    // The answer only saves questions, so it need not be fresh.
    const std::optional<PageRange> mapping = memory.MappingFrom(pages.begin);
    const PageNumber end = !mapping                       ? pages.begin + 1
                           : mapping->empty()             ? pages.end
                           : mapping->begin > pages.begin ? mapping->begin
                                                          : mapping->end;
    pages.end = std::min(pages.end, end);
    error = memory.FindMapping(pages);
    if (error == ENOENT && memory.FindMapping(pages.begin) != ENOENT) return std::nullopt;
  }
  if (error == EAGAIN) return std::nullopt;
  return std::pair(pages, error == 0);
}

bool Scanner::MayBeProgramsOwn(AddressSpace& space, PageRange pages, bool entries_known) const {
  if (space.Reported(pages.begin) || space.scans().covered.At(pages.begin)) return false;
  // The last question reads /proc, so it is asked only if there is something to adopt.
  for (PageCount i; i < pages.size(); i += 1) {
    if ((!entries_known || entries_[i.value()] == PageEntry::kPage) &&
        space.pages().StateOf(pages.begin + i) == PageState::kUntouched)
      return space.memory().MayHaveOwnUserfault();
  }
  return false;
}

bool Scanner::Compare(AddressSpace& space, PageRange pages) {
  entries_.resize(pages.size().value());
  const bool known = space.memory().ReadEntries(pages.begin, entries_);
  // The entries would be of other pages if a mapping call had begun.
  if (space.memory().Changing()) return false;
  const auto entry = [&](PageNumber number) { return entries_[(number - pages.begin).value()]; };
  space.pages().VisitAll(known ? pages : PageRange(), [&](PageNumber number, const Page& page) {
    const bool missing =
        page.present() && entry(number) == PageEntry::kNone && space.pages().Get(number).may_be_zeros();
    if (missing || (page.marked() && entry(number) != PageEntry::kMarker))
      job_.pages.Discard(space, space.pages().Get(number));
  });
  PageRange stray;
  for (PageNumber number = pages.begin; job_.kernel.has_markers && number <= pages.end; ++number) {
    if (number < pages.end && (!known || entry(number) == PageEntry::kMarker) &&
        space.pages().StateOf(number) == PageState::kUntouched) {
      stray = {stray.empty() ? number : stray.begin, number + 1};
    } else if (!stray.empty() && Transient(space.memory().Unprotect(std::exchange(stray, {}), false))) {
      return false;
    }
  }
  if (MayBeProgramsOwn(space, pages, known)) return true;
  inherited_.Adopt(space, pages, known ? std::span(entries_) : std::span<PageEntry>());
  return true;
}

}  // namespace farheap
