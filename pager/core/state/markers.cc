#include "pager/core/state/markers.h"

namespace farheap {
namespace {

// Reading the kernel's entries costs about as much as asking about this many pages.
constexpr PageCount kFewestPagesToRead = 2;

// The job's faults wait during a search for a marker, which takes some milliseconds for this many pages.
constexpr PageCount kLongestSearch{kGiB / kPageSize};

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

int FindMarker(const JobState& job, AddressSpace& space, PageRange pages) {
  MemoryPort& memory = space.memory();
  memory.FindProcess();
  std::array<PageEntry, NearbyPages::kLongest> buffer{};
  int error = 0;
  bool has_guard = false;
  for (const PageNumber first = pages.begin; error == 0 && !pages.empty();) {
    if (pages.begin - first >= kLongestSearch) return ENOENT;
    const std::span entries = std::span(buffer).first(std::min<size_t>(buffer.size(), pages.size().value()));
    if (!memory.ReadEntries(pages.begin, entries)) {
      error = job.now - space.changes().since() < kTimeToFindChild ? EAGAIN : ENOENT;
    } else if (std::ranges::count(entries, PageEntry::kMarker) > 0) {
      error = EEXIST;
    }
    has_guard = has_guard || std::ranges::count(entries, PageEntry::kGuard) > 0;
    pages.begin = pages.begin + PageCount(entries.size());
  }
  if (memory.Changing()) return EAGAIN;
  return error == 0 && has_guard ? ENOENT : error;
}

PageRange FromFirstMarked(const AddressSpace& space, PageRange pages) {
  const PageNumber first =
      space.pages().VisitWhile(pages, [](PageNumber, const Page& page) { return !page.marked(); });
  return first == pages.end ? pages : PageRange{first, pages.end};
}

MarkerCheck::Answer MarkerCheck::OnProbe(JobState& job, AddressSpace& space, PageNumber number, int error) {
  if (error != 0) return AllowsInstall(error) ? Answer::kInstall : Answer::kNotYet;
  job.Count(RareBranch::kMarkerGone);
  job.pages.Discard(space, space.pages().Get(number));
  job.pages.Adopt(space, space.pages().Get(number), nullptr);
  return Answer::kDiscarded;
}

void MarkerCheck::Read(const NearbyPages& pages) {
  if (!job_.kernel.fill_replaces_guard && (!job_.kernel.has_markers || pages.count() < kFewestPagesToRead))
    return;
  const PageRange range = pages.range();
  const bool read = space_.memory().ReadEntries(range.begin, std::span(entries_).first(range.size().value()));
  read_ = read ? range : PageRange();
}

MarkerCheck::Answer MarkerCheck::Check(PageNumber number, bool needed) {
  const bool spares_guards = job_.kernel.fill_replaces_guard;
  const bool marked = space_.pages().Find(number)->marked();
  if (!marked && !spares_guards) return Answer::kInstall;
  // Another guard could come between the look and the fill.
  if (spares_guards && !needed && space_.habits().guards_far_pages && !space_.Reported(number))
    return Answer::kLeaveFar;
  const bool known = read_.Contains(number);
  const PageEntry entry = known ? entries_.at((number - read_.begin).value()) : PageEntry::kNone;
  if (known && entry == (marked ? PageEntry::kMarker : PageEntry::kNone)) return Answer::kInstall;
  if (marked && !known && !spares_guards) return Answer::kProbeFirst;
  if (marked) {
    const Answer answer = OnProbe(job_, space_, number, space_.memory().ZeroIfEmpty(number));
    if (answer != Answer::kInstall) return answer;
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
