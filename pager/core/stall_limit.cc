#include "pager/core/stall_limit.h"

namespace farheap {

PeriodMeter::PeriodMeter(const Statistics& all, Time now)
    : at(now),
      scan_stall_ns(all.scans.stall_ns + all.scans.misses * kTuning.unseen_fault_ns),
      misses(all.demand_misses + all.late_prefetches - all.snapshots.misses),
      pages_evicted(all.pages_evicted),
      pages_reclaimed(all.pages_reclaimed),
      misses_saved_by_a_page(all.misses_saved_by_a_page) {
  stall_ns = all.stall_ns - all.snapshots.stall_ns + (misses + all.write_faults) * kTuning.unseen_fault_ns;
}

PagingPeriod PeriodMeter::Since(const PeriodMeter& before) const {
  // A snapshot's miss is counted when it begins, and known for a snapshot's only when it ends.
  const auto more = [](uint64_t now, uint64_t earlier) { return now - std::min(now, earlier); };
  return {.length = std::max<Duration>(at - before.at, std::chrono::milliseconds(1)),
          .stalled = std::chrono::nanoseconds(more(stall_ns, before.stall_ns)),
          .stalled_in_scans = std::chrono::nanoseconds(scan_stall_ns - before.scan_stall_ns),
          .misses = more(misses, before.misses),
          .reclaimed = PageCount(pages_reclaimed - before.pages_reclaimed)};
}

void StallLimit::Tick(PagingPeriod period) {
  // After a long period it is not known for how much of it the job has worked.
  if (period.worked) engine_.NoteActivity(std::min<Duration>(period.length, std::chrono::seconds(1)));
  period.spare = statistics_.all_local ? 0 : local().Less(least_);
  period.cold = engine_.cold_pages();
  engine_.Follow(controller_.Update(period));
}

uint64_t StallLimit::needed_bytes() const { return std::max(local() + local() / 128, least_).bytes(); }

bool StallLimit::HasWork() const {
  return local() > least_ && (controller_.TakesWhileAsleep() || engine_.cold_pages() > 0);
}

}  // namespace farheap
