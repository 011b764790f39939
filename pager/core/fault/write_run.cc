#include "pager/core/fault/write_run.h"

#include "pager/policy/tuning.h"

namespace farheap {
namespace {

constexpr PageCount kLongestFormerlySharedRun = 512;

bool Written(const JobState& job, const AddressSpace& space, PageNumber number) {
  return job.HasOwnFrame(space, number) && space.pages().Find(number)->dirty();
}

}  // namespace

PageRange WriteRun(const JobState& job, const AddressSpace& space, PageNumber number) {
  PageCount below;
  while (below < kTuning.longest_write_run && Written(job, space, number - below - 1)) below += 1;
  PageCount above;
  while (above < kTuning.longest_write_run && Written(job, space, number + above + 1)) above += 1;
  PageCount spare = job.budget.spare_pages();
  const auto take = [&](PageNumber at) {
    if (space.pages().StateOf(at) != PageState::kResident || Written(job, space, at)) return false;
    if (job.HasOwnFrame(space, at)) return true;
    return std::exchange(spare, spare.Less(1)) > 0;
  };
  PageRange run = OnePage(number);
  while (run.size() < below && take(run.end)) ++run.end;
  while (run.size() < above && take(run.begin - 1)) run.begin = run.begin - 1;
  return run;
}

PageRange FormerlySharedRun(const JobState& job, const AddressSpace& space, PageNumber number) {
  const PageNumber first = number - PageCount(Index(number) % kLongestFormerlySharedRun.value());
  PageRange run = OnePage(number);
  while (run.end < first + kLongestFormerlySharedRun && Written(job, space, run.end)) ++run.end;
  while (run.begin > first && Written(job, space, run.begin - 1)) run.begin = run.begin - 1;
  return run;
}

}  // namespace farheap
