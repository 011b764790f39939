#include <algorithm>

#include "cli/status/status_text.h"
#include "common/base/format.h"
#include "common/base/page.h"
#include "common/os/memory_limit.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/table.h"

namespace farheap {
namespace {

double ShareOfMisses(const Report::CurvePoint& point, const Report::CurvePoint& present) {
  return static_cast<double>(point.misses) / static_cast<double>(present.misses);
}

// Rounded up, so that what is typed is enough.
std::string AsFlag(uint64_t bytes) { return Format("--local {}M", (bytes + kMiB - 1) / kMiB); }

std::string Recommendation(const std::vector<Report::CurvePoint>& curve) {
  const auto first_within = [&curve](double share) {
    return std::find_if(curve.begin(), curve.end(), [&](const Report::CurvePoint& point) {
      return ShareOfMisses(point, curve[0]) <= share;
    });
  };
  const auto half = first_within(0.5);
  const auto tenth = first_within(0.1);
  if (half == curve.end())
    return Format("no budget up to {} would halve the misses", FormatSize(curve.back().budget_bytes));
  if (half == tenth) return AsFlag(tenth->budget_bytes) + " would avoid nine misses in ten";
  const std::string halving = AsFlag(half->budget_bytes) + " would halve the misses";
  return tenth == curve.end()
             ? halving
             : Format("{}; {} would avoid nine in ten", halving, AsFlag(tenth->budget_bytes));
}

std::string CurveTable(const std::vector<Report::CurvePoint>& curve) {
  constexpr double kBarWidth = 30;
  Table table("rrrl");
  table.Add({"budget", "misses", "of now"});
  for (const Report::CurvePoint& point : curve) {
    const double share = ShareOfMisses(point, curve[0]);
    table.Add({FormatSize(point.budget_bytes), FormatCount(static_cast<double>(point.misses)),
               FormatFixed(share * 100, 0) + "%",
               std::string(static_cast<size_t>(std::min(share, 1.0) * kBarWidth), '#')});
    if (point.misses == 0) break;
  }
  return table.Text("  ");
}

std::string EstimatedSmallerBudgets(const Report& job) {
  if (job.smaller_miss_curve.empty()) return "";
  Table table("rr");
  table.Add({"budget", "misses"});
  for (const Report::CurvePoint& point : job.smaller_miss_curve)
    table.Add({FormatSize(point.budget_bytes), FormatCount(static_cast<double>(point.misses))});
  return "Smaller budgets (estimated from hits):\n" + table.Text("  ");
}

std::string SmallerBudgets(const Report& job) {
  Table table("rrr");
  table.Add({"budget", "stalled", "for"});
  bool any = false;
  for (const Report::PastBudget& past : job.budget_history) {
    if (past.budget_bytes >= job.budget_bytes || past.time_ns == 0) continue;
    table.Add(
        {FormatSize(past.budget_bytes),
         FormatFixed(100 * static_cast<double>(past.stall_ns) / static_cast<double>(past.time_ns), 1) + "%",
         FormatDuration(std::chrono::nanoseconds(std::min<uint64_t>(past.time_ns, INT64_MAX)))});
    any = true;
  }
  if (any) return "Smaller budgets (measured, when the job had them):\n" + table.Text("  ");
  return job.budget_mode == "stall"
             ? ""
             : "To find the smallest budget that will do, run it with --max-stall 5%.\n";
}

std::string LargerBudgets(const Report& job) {
  if (job.budget_mode == "stall")
    return "Sizing: the budget follows what the job needs, up to --local. For fewer misses, lower "
           "--max-stall.\n";
  if (job.pages_evicted == 0 && job.outside_bytes > job.local_bytes + kSmallestBudget)
    return "Sizing: most of the job's memory cannot be paged, so no budget would save much. If that is "
           "shared memory, see 'farheap swap --help'.\n";
  if (job.pages_evicted == 0)
    return Format("Sizing: the job fits its budget so far, with a peak of {}.\n",
                  FormatSize(job.peak_local_bytes));
  if (job.miss_curve.empty() || job.miss_curve[0].misses == 0) {
    return "Sizing: the job has not had to wait for an evicted page, so a larger budget would not help.\n";
  }
  return Format("Sizing (estimated): {}.\n{}", Recommendation(job.miss_curve), CurveTable(job.miss_curve));
}

}  // namespace

std::string SizingAdvice(const Report& job) {
  return LargerBudgets(job) + EstimatedSmallerBudgets(job) + SmallerBudgets(job);
}

}  // namespace farheap
