#include "pager/core/fault/passes.h"

namespace farheap {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

// A pass that has not missed for this long is over.
constexpr Duration kLongestPause = seconds(2);
// A snapshot of small objects in random order fetches each page several times. A child that fetches its pages
// more often is a worker.
constexpr uint64_t kMostRepeats = 6;
// A child that may fetch this many pages again is well into a snapshot, and may be waiting for a slow disk or
// replica.
constexpr PageCount kAllowanceOfASnapshot = 4096;
constexpr Duration kLongestPauseOfASnapshot = seconds(60);
// More children that read at once are workers.
constexpr ptrdiff_t kMostSnapshots = 2;
// Random misses can pass for a stream by chance, but not for this many pages.
constexpr PageCount kLeastScan = 256;
// A job is calm while its own work brings in less than 16 MiB a second, apart from short bursts.
constexpr Duration kCalmFetchInterval = microseconds(250);
constexpr PageCount kPagesOfAFirstTouch = 16;
constexpr Duration kCalmBurst = milliseconds(500);
constexpr Duration kCalmAfter = seconds(1);

}  // namespace

void Passes::OnFork(const AddressSpace& parent, const AddressSpace& child) {
  if (job_.store.Counters().pages > 0 && !parents_of_workers_.contains(parent.id()))
    children_[child.id()] = {parent.id(), job_.now, PageCount(kTuning.first_window)};
}

Pass Passes::OnMiss(const AddressSpace& space, const Page& page, bool write, PageCount ahead, bool streams) {
  streamed_ = streams ? std::min(streamed_ + ahead, kLeastScan * 2) : std::max<PageCount>(streamed_, 1) - 1;
  const Pass pass = !write && TakesSnapshot(space.id(), page, ahead + 1) ? Pass::kSnapshot
                    : streams && streamed_ >= kLeastScan && Scans(page)  ? Pass::kScan
                                                                         : Pass::kNone;
  if (pass == Pass::kNone) {
    NoteOrdinaryPages(ahead + 1);
  } else if (std::exchange(window_closes_at_, job_.now + kLongestPause) == Time::max()) {
    // An elastic budget may have shrunk to almost nothing, so there the far pages count too.
    job_.policy.OpenWindow(
        job_.budget.elastic() ? std::min(job_.budget.growth(), PageCount(job_.store.Counters().pages)) : 0);
  }
  return pass;
}

bool Passes::TakesSnapshot(SpaceId space, const Page& page, PageCount pages) {
  const auto found = children_.find(space);
  if (found == children_.end()) return false;
  Child& child = found->second;
  const auto reads = [&](const auto& other) {
    return other.second.has_missed && job_.now - other.second.missed_at <= kLongestPause;
  };
  const bool repeats = page.history().reason() == EvictionHistory::Reason::kWindow;
  const Duration pause = child.allowance >= kAllowanceOfASnapshot ? kLongestPauseOfASnapshot : kLongestPause;
  if (job_.now - std::exchange(child.missed_at, job_.now) > pause || (repeats && child.allowance < pages)) {
    children_.erase(found);
    return false;
  }
  child.allowance = repeats ? child.allowance - pages : child.allowance + pages * kMostRepeats;
  if (std::exchange(child.has_missed, true) || std::ranges::count_if(children_, reads) <= kMostSnapshots)
    return true;
  parents_of_workers_.insert(child.parent);
  children_.clear();
  return false;
}

bool Passes::Scans(const Page& page) {
  if (job_.now < calm_from_) return false;
  if (job_.now - scanned_at_ > std::max(kLongestPause, (scanned_at_ - scan_began_at_) * rest_after_scan_)) {
    scan_began_at_ = job_.now;
    evictions_before_scan_ = job_.policy.evictions();
  }
  scanned_at_ = job_.now;
  // A page that this scan has had already is part of a loop, which a larger budget would serve.
  const EvictionHistory history = page.history();
  return !page.is(PageState::kRemote) || history.reason() != EvictionHistory::Reason::kWindow ||
         job_.policy.evictions() - history.left_at >= job_.policy.evictions() - evictions_before_scan_;
}

void Passes::NoteOrdinaryPages(PageCount pages) {
  fetches_paid_at_ = std::clamp(fetches_paid_at_, job_.now, job_.now + kCalmBurst) +
                     kCalmFetchInterval * static_cast<Duration::rep>(pages.value());
  if (fetches_paid_at_ > job_.now + kCalmBurst) calm_from_ = job_.now + kCalmAfter;
}

void Passes::OnCopied(const AddressSpace& space, PageRange pages) {
  if (window_closes_at_ == Time::max()) return;
  for (const auto& [id, child] : children_) {
    if (child.parent != space.id() || !child.has_missed) continue;
    const AddressSpace& snapshot = *job_.spaces.Find(id);
    snapshot.pages().VisitAll(pages, [&](PageNumber number, const Page& page) {
      if (job_.HasOwnFrame(snapshot, number)) job_.policy.MoveToWindow(page.frame());
    });
  }
}

void Passes::Run() {
  const uint64_t touches = job_.statistics.first_touches;
  if (touches != first_touches_)
    NoteOrdinaryPages(kPagesOfAFirstTouch * (touches - std::exchange(first_touches_, touches)));
  if (job_.now < window_closes_at_) return;
  window_closes_at_ = Time::max();
  job_.policy.CloseWindow();
}

void Passes::Forget(SpaceId space) {
  parents_of_workers_.erase(space);
  std::erase_if(children_,
                [&](const auto& child) { return child.first == space || child.second.parent == space; });
}

}  // namespace farheap
