#include "pager/daemon/report/report.h"

#include "client/server_report.h"
#include "common/base/format.h"

namespace farheap {
namespace {

struct Figure {
  std::string_view key;
  uint64_t value;
  bool counter;
  std::string_view help;
};

std::vector<Figure> Figures(const Statistics& s) {
  return {
      {"faults", s.faults, true, "Page faults served, of every kind."},
      {"demand_misses", s.demand_misses, true, "Faults that had to fetch their page."},
      {"late_prefetches", s.late_prefetches, true, "Faults on pages that were already being fetched."},
      {"first_touches", s.first_touches, true, "Faults on untouched pages."},
      {"write_faults", s.write_faults, true, "First writes to clean pages."},
      {"pages_fetched", s.pages_fetched, true, "Pages read from servers, prefetched ones included."},
      {"pages_prefetched", s.pages_prefetched, true, "Pages read before a fault asked."},
      {"prefetch_used", s.prefetch_used, true, "Prefetched pages that were used, as estimated."},
      {"pages_refilled", s.pages_refilled, true, "Pages read in bulk when the job needed its memory again."},
      {"scan_misses", s.scans.misses, true, "Misses of scans over cold memory."},
      {"snapshot_misses", s.snapshots.misses, true, "Misses of children that read their parent's memory."},
      {"pages_evicted", s.pages_evicted, true, "Pages removed from local memory."},
      {"pages_written", s.pages_written, true, "Evicted pages that had to be written out."},
      {"pages_repaired", s.store.pages_repaired, true, "Pages whose redundancy was restored."},
      {"checksum_failures", s.store.checksum_failures, true, "Pieces that came back with a wrong checksum."},
      {"pages_degraded", s.pages_degraded, false, "Pages with less redundancy than was asked for."},
      {"local_bytes", s.local_bytes, false, "Far-capable memory that is local."},
      {"peak_local_bytes", s.peak_local_bytes, false, "The most that was local at once."},
      {"budget_bytes", s.budget_bytes, false, "The most that may be local."},
      {"unevictable_bytes", s.unevictable_bytes, false, "Local memory that could not be evicted."},
      {"pending_bytes", s.uncharged_bytes, false,
       "Local memory that was found, and waits to be evicted or to fit the budget."},
      {"outside_bytes", s.outside_bytes, false, "Resident anonymous and shared memory that is not paged."},
      {"saved_bytes", s.saved_bytes, false, "RAM that paging saves, after the pager's own."},
      {"remote_bytes", s.remote_bytes, false, "Memory on servers, redundancy included."},
      {"spilled_bytes", s.store.spilled_bytes, false, "Memory in the spill file."},
      {"pager_bytes", s.pager_bytes, false, "The pager's own memory, less mapped slabs."},
      {"pager_peak_rss_bytes", s.pager_peak_rss_bytes, false,
       "The pager's own peak memory, less mapped slabs."},
  };
}

struct Quantile {
  std::string_view key;
  std::string_view label;
  double share;
};

constexpr Quantile kQuantiles[] = {
    {"p50", "0.5", 0.5}, {"p90", "0.9", 0.9}, {"p99", "0.99", 0.99}, {"max", "1", 1}};

double Seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

Json CurveJson(std::span<const MissCurve::Point> points) {
  Json curve = Json::Array();
  for (const MissCurve::Point& point : points) {
    if (point.budget_pages == 0) continue;
    curve.Push(
        Json::Object().Set("budget_bytes", point.budget_pages * kPageSize).Set("misses", point.misses));
  }
  return curve;
}

void WriteMissLatency(const LatencyHistogram& latency, MetricsText& metrics) {
  constexpr std::string_view kHelp = "Time from reading a miss to installing its page.";
  const auto totals = [&](const std::string& name) {
    metrics.Sample(name + "_sum", Seconds(latency.sum()));
    metrics.Sample(name + "_count", latency.count());
  };
  const std::string summary = "farheap_miss_latency_seconds";
  metrics.Describe(summary, kHelp, "summary");
  for (const Quantile& quantile : kQuantiles)
    metrics.Sample(summary, Seconds(latency.Quantile(quantile.share)), {{"quantile", quantile.label}});
  totals(summary);

  const std::string histogram = "farheap_miss_duration_seconds";
  metrics.Describe(histogram, kHelp, "histogram");
  for (uint64_t bound = uint64_t{1} << 11U; bound <= uint64_t{1} << 33U; bound *= 2)
    metrics.Sample(histogram + "_bucket", latency.CountBelow(bound),
                   {{"le", MetricsText::Number(Seconds(bound)).text}});
  metrics.Sample(histogram + "_bucket", latency.count(), {{"le", "+Inf"}});
  totals(histogram);
}

}  // namespace

Json JobJson(const Statistics& statistics, const JobDetails& details) {
  Json job = Json::Object();
  job.Set("kind", "job")
      .Set("pid", statistics.command_pid)
      .Set("pids", details.pids)
      .Set("all_pids", details.all_pids);
  job.Set("command", details.command).Set("pager_pid", statistics.pager_pid);
  job.Set("cgroup", details.cgroup).Set("scope", details.scope);
  job.Set("elapsed_seconds", std::chrono::duration<double>(Clock::now() - statistics.started_at).count());
  constexpr const char* kModes[] = {"fixed", "auto", "stall", "pool"};
  job.Set("budget_mode", kModes[static_cast<size_t>(statistics.budget_mode)]);
  job.Set("pool", statistics.pool.view().empty() ? Json() : Json(statistics.pool.view()));
  job.Set("attach_stop_ns", statistics.attach_stop_ns);
  constexpr const char* kHitSources[] = {"misses", "page_idle", "bpf"};
  job.Set("hit_source", kHitSources[static_cast<size_t>(statistics.hit_source)]);
  job.Set("all_local", statistics.all_local);
  for (const Figure& figure : Figures(statistics)) job.Set(figure.key, figure.value);

  Json latency = Json::Object();
  for (const Quantile& quantile : kQuantiles)
    latency.Set(quantile.key, statistics.miss_latency.Quantile(quantile.share));
  job.Set("stall_ns", statistics.stall_ns).Set("miss_latency_ns", latency);
  Json budgets = Json::Array();
  for (const BudgetHistory::Point& point : details.budgets) {
    budgets.Push(Json::Object()
                     .Set("budget_bytes", point.budget_bytes)
                     .Set("time_ns", std::chrono::nanoseconds(point.time).count())
                     .Set("stall_ns", std::chrono::nanoseconds(point.stalled).count()));
  }
  return job.Set("servers", ServersJson(details.servers))
      .Set("miss_curve", CurveJson(statistics.miss_curve))
      .Set("smaller_miss_curve", CurveJson(statistics.smaller_miss_curve))
      .Set("budget_history", budgets);
}

void WriteJobMetrics(const Statistics& statistics, const JobDetails& details, MetricsText& metrics) {
  for (const Figure& figure : Figures(statistics)) {
    const std::string name = "farheap_" + std::string(figure.key);
    if (figure.counter) {
      metrics.Counter(name + "_total", figure.help, figure.value);
    } else {
      metrics.Gauge(name, figure.help, figure.value);
    }
  }
  metrics.Counter("farheap_stall_seconds_total", "Time that faults waited for pages or for room.",
                  Seconds(statistics.stall_ns));
  WriteMissLatency(statistics.miss_latency, metrics);
  for (const ServerReport& server : details.servers) {
    metrics.Gauge("farheap_server_up", "Whether the job can use the server.", server.state == "up" ? 1 : 0,
                  {{"url", server.url}});
  }
  for (const ServerReport& server : details.servers) {
    metrics.Gauge("farheap_server_stored_bytes", "The job's memory on the server.", server.stored_bytes,
                  {{"url", server.url}});
  }
}

}  // namespace farheap
