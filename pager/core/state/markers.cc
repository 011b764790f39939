#include "pager/core/state/markers.h"

namespace farheap {
namespace {

// Reading the kernel's entries costs about as much as asking about this many pages.
constexpr PageCount kShortestRunToRead = 3;

// Returns what Protect does.
int MarkRun(JobState& job, AddressSpace& space, PageRange run) {
  const int error = space.memory().Protect(run);
  if (error == ENOENT && run.size() > 1) {
    const PageNumber middle = run.begin + run.size() / 2;
    return std::min(MarkRun(job, space, {run.begin, middle}), MarkRun(job, space, {middle, run.end}));
  }
  space.pages().ForEach(run, [&](PageNumber number, Page& page) {
    if (error == 0) PageStates::NoteMarker(page);
    if (Transient(error)) space.unmarked().numbers.push_back(number);
  });
  if (error == 0) job.Count(RareBranch::kMarkedByPager);
  return error;
}

}  // namespace

bool MarkPages(JobState& job, AddressSpace& space) {
  std::vector<PageNumber> pages = std::exchange(space.unmarked().numbers, {});
  std::ranges::sort(pages);
  std::erase_if(pages, [&](PageNumber number) {
    const Page* page = space.pages().Find(number);
    if (page == nullptr || !IsUnmarked(*page)) return true;
    if (space.Unsettled(number)) space.unmarked().numbers.push_back(number);
    return space.Unsettled(number);
  });
  bool marked = false;
  for (size_t i = 0; i < pages.size();) {
    PageRange run = OnePage(pages[i]);
    for (; i < pages.size() && pages[i] <= run.end; ++i) run.end = pages[i] + 1;
    marked = MarkRun(job, space, run) == 0 || marked;
  }
  return marked;
}

MarkerCheck::Answer MarkerCheck::Check(PageRange run, bool needed) {
  const PageNumber number = run.begin;
  const bool spares_guards = job_.kernel.fill_replaces_guard;
  const bool marked = space_.pages().Find(number)->marked();
  if (!marked && !spares_guards) return Answer::kInstall;
  // Another guard could come between the look and the fill.
  if (spares_guards && !needed && space_.habits().guards_far_pages && !space_.Reported(number))
    return Answer::kLeaveFar;
  if (!read_.Contains(number) && (run.size() >= kShortestRunToRead || spares_guards))
    read_ = space_.memory().ReadEntries(number, std::span(entries_).first(run.size().value())) ? run
                                                                                               : PageRange();
  const bool known = read_.Contains(number);
  const PageEntry entry = known ? entries_.at((number - read_.begin).value()) : PageEntry::kNone;
  if (known && entry == (marked ? PageEntry::kMarker : PageEntry::kNone)) return Answer::kInstall;
  if (marked) {
    const int error = space_.memory().ZeroIfEmpty(number);
    if (Transient(error)) return Answer::kNotYet;
    if (error == 0) {
      job_.Count(RareBranch::kMarkerGone);
      job_.pages.Discard(space_, space_.pages().Get(number));
      job_.pages.Adopt(space_, space_.pages().Get(number), nullptr);
      return Answer::kDiscarded;
    }
  }
  if (entry == PageEntry::kGuard) {
    if (space_.memory().Changing()) return Answer::kNotYet;
    if (!space_.Reported(number)) space_.habits().guards_far_pages = true;
    job_.pages.Discard(space_, space_.pages().Get(number));
    return Answer::kDiscarded;
  }
  return spares_guards && !known && !needed ? Answer::kLeaveFar : Answer::kInstall;
}

}  // namespace farheap
