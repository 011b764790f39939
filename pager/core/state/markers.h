#pragma once

// From Linux 6.8, each address that a page has left is write-protected, which makes the kernel keep a marker
// there. The marker goes wherever the page would have: it moves with mremap, a fork copies it, and it
// vanishes when the page would have been wiped, discarded or unmapped. So it proves the page's fate, however
// the program made its calls.

#include "pager/core/state/job_state.h"

namespace farheap {

// How long a new child may take to show up in /proc.
inline constexpr Duration kTimeToFindChild = std::chrono::seconds(1);

// Whether the page is far or lost, and nothing in the kernel stands for it.
inline bool IsUnmarked(const Page& page) {
  return !page.marked() && (page.away() || page.is(PageState::kLost));
}

// Whether any of the pages is far or lost.
inline bool HasFarPages(const AddressSpace& space, PageRange pages) {
  return space.pages().VisitWhile(pages, [](PageNumber, const Page& page) { return page.present(); }) !=
         pages.end;
}

// Marks the pages that the agent could not. True if it marked any.
bool MarkPages(JobState& job, AddressSpace& space);

// Whether any of the pages has a marker. It gives EEXIST if so, 0 if not, and EAGAIN if it is too early to
// say. It gives ENOENT if it cannot tell: the kernel does not say, a guard may have replaced a marker, or the
// search has ended after the first GiB.
int FindMarker(const JobState& job, AddressSpace& space, PageRange pages);

// Where that search should begin: the range from its first marked page on, or all of it if none is marked.
PageRange FromFirstMarked(const AddressSpace& space, PageRange pages);

// Rising pages that lie so close together that one read of the kernel's entries pays for them.
class NearbyPages {
 public:
  static constexpr size_t kLongest = 512;

  explicit NearbyPages(PageNumber first) : range_(OnePage(first)) {}

  // False if it is too far away.
  bool Add(PageNumber number) {
    if (number < range_.end || number - range_.end > kLongestGap ||
        number - range_.begin >= PageCount(kLongest))
      return false;
    range_.end = number + 1;
    count_ += 1;
    return true;
  }

  PageRange range() const { return range_; }
  PageCount count() const { return count_; }

 private:
  // Reading this many entries costs about as much as asking about one page.
  static constexpr PageCount kLongestGap = 16;

  PageRange range_;
  PageCount count_ = 1;
};

// Checks that pages still have their markers, just before they are installed. One object serves one batch.
class MarkerCheck {
 public:
  enum class Answer : uint8_t {
    kInstall,
    kProbeFirst,  // The same, unless ZeroIfEmpty then succeeds or has to be tried again.
    kNotYet,
    kDiscarded,  // The page was wiped or replaced, and has been forgotten.
    kLeaveFar,   // A guard may have taken its place, and a fill would replace that.
  };

  MarkerCheck(JobState& job, AddressSpace& space) : job_(job), space_(space) {}

  bool HasRead(PageNumber number) const { return read_.Contains(number); }
  // Reads the kernel's entries for pages that are about to be checked, if that saves calls or is needed.
  void Read(const NearbyPages& pages);
  // `needed` says that a thread waits for the page.
  Answer Check(PageNumber number, bool needed);
  // What ZeroIfEmpty has returned for a marked page.
  static Answer OnProbe(JobState& job, AddressSpace& space, PageNumber number, int error);
  static bool AllowsInstall(int probe_error) { return probe_error != 0 && !Transient(probe_error); }

 private:
  JobState& job_;
  AddressSpace& space_;
  PageRange read_;
  std::array<PageEntry, NearbyPages::kLongest> entries_;
};

}  // namespace farheap
