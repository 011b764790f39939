#include "host/service/metrics.h"

#include <map>
#include <set>

#include "common/text/table.h"

namespace farheap {
namespace {

struct JobFigure {
  std::string_view name;
  uint64_t Report::* value;
  std::string_view help;
};

// They are named as a job's own metrics are.
constexpr JobFigure kJobFigures[] = {
    {"farheap_budget_bytes", &Report::budget_bytes, "The most that may be local."},
    {"farheap_local_bytes", &Report::local_bytes, "Far-capable memory that is local."},
    {"farheap_outside_bytes", &Report::outside_bytes, "Resident memory that is not paged."},
    {"farheap_saved_bytes", &Report::saved_bytes, "RAM that paging saves."},
    {"farheap_pending_bytes", &Report::pending_bytes,
     "Local memory that waits to leave or to fit the budget."},
    {"farheap_remote_bytes", &Report::remote_bytes, "Memory on servers, redundancy included."},
    {"farheap_unevictable_bytes", &Report::unevictable_bytes, "Local memory that could not be evicted."},
    {"farheap_spilled_bytes", &Report::spilled_bytes, "Memory in the spill file."},
    {"farheap_pages_degraded", &Report::pages_degraded, "Pages that lack redundancy."},
    {"farheap_faults_total", &Report::faults, "Page faults served."},
    {"farheap_demand_misses_total", &Report::demand_misses, "Faults that had to fetch their page."},
    {"farheap_pages_fetched_total", &Report::pages_fetched, "Pages read from servers."},
    {"farheap_pages_evicted_total", &Report::pages_evicted, "Pages removed from local memory."},
    {"farheap_pages_written_total", &Report::pages_written, "Pages written out."},
    {"farheap_checksum_failures_total", &Report::checksum_failures, "Pieces with a wrong checksum."},
};

void WriteJobs(std::span<const JobInfo> all, MetricsText& metrics) {
  // Anybody can pose as a job, but only under their own uid. Two samples with the same labels would spoil the
  // scrape.
  std::set<std::pair<uid_t, pid_t>> seen;
  std::vector<const JobInfo*> jobs;
  for (const JobInfo& job : all) {
    if (job.report.is_job() && seen.emplace(job.uid, job.report.pid).second) jobs.push_back(&job);
  }
  const auto write = [&](std::string_view name, std::string_view help, auto value) {
    for (const JobInfo* job : jobs) {
      metrics.Describe(name, help, name.ends_with("_total") ? "counter" : "gauge");
      metrics.Sample(name, value(job->report),
                     {{"pid", std::to_string(job->report.pid)},
                      {"uid", std::to_string(job->uid)},
                      {"program", Shortened(job->report.program, 64)},
                      {"pool", Shortened(job->report.pool, 64)},
                      {"cgroup", Shortened(job->report.cgroup, 512)}});
    }
  };
  for (const JobFigure& figure : kJobFigures)
    write(figure.name, figure.help, [&](const Report& job) { return job.*figure.value; });
  write("farheap_stall_seconds_total", "Time that faults waited.",
        [](const Report& job) { return static_cast<double>(job.stall_ns) / 1e9; });
  metrics.Gauge("farheap_host_jobs", "Jobs that answered.", jobs.size());
}

constexpr JobFigure kSwapFigures[] = {
    {"farheap_swap_size_bytes", &Report::size_bytes, "The swap device's size."},
    {"farheap_swap_used_bytes", &Report::used_bytes, "What it holds, without pages of zeros."},
    {"farheap_swap_remote_bytes", &Report::remote_bytes, "Its memory on servers, redundancy included."},
    {"farheap_swap_pages_degraded", &Report::pages_degraded, "Its pages that lack redundancy."},
    {"farheap_swap_pages_fetched_total", &Report::pages_fetched, "Pages that it has read from servers."},
    {"farheap_swap_pages_written_total", &Report::pages_written, "Pages that it has written out."},
    {"farheap_swap_checksum_failures_total", &Report::checksum_failures, "Pieces with a wrong checksum."},
};

void WriteSwapDevices(std::span<const JobInfo> all, MetricsText& metrics) {
  std::map<std::pair<uid_t, pid_t>, const Report*> devices;
  for (const JobInfo& each : all) {
    if (each.report.kind == Report::Kind::kSwap)
      devices.emplace(std::pair(each.uid, each.report.pid), &each.report);
  }
  const auto write = [&](std::string_view name, std::string_view help, auto value) {
    for (const auto& [owner, device] : devices) {
      metrics.Describe(name, help, name.ends_with("_total") ? "counter" : "gauge");
      metrics.Sample(name, value(*device),
                     {{"pid", std::to_string(owner.second)},
                      {"uid", std::to_string(owner.first)},
                      {"device", Shortened(device->title, 108)}});
    }
  };
  for (const JobFigure& figure : kSwapFigures)
    write(figure.name, figure.help, [&](const Report& device) { return device.*figure.value; });
  write("farheap_swap_reserved", "1 while the servers keep room for all of it.",
        [](const Report& device) { return device.reserved ? 1 : 0; });
}

}  // namespace

void WriteHostMetrics(std::span<const JobInfo> jobs, std::span<const HostMessage> pools,
                      MetricsText& metrics) {
  WriteJobs(jobs, metrics);
  WriteSwapDevices(jobs, metrics);
  const auto write = [&](std::string_view name, std::string_view help, auto value) {
    for (const HostMessage& pool : pools)
      metrics.Gauge(name, help, value(pool), {{"pool", pool.pool.view()}});
  };
  write("farheap_pool_size_bytes", "The pool's size.",
        [](const HostMessage& pool) { return pool.pool_bytes; });
  write("farheap_pool_granted_bytes", "The sum of its jobs' shares.",
        [](const HostMessage& pool) { return pool.report.budget_bytes; });
  write("farheap_pool_local_bytes", "What its jobs have local.",
        [](const HostMessage& pool) { return pool.report.local_bytes; });
  write("farheap_pool_jobs", "Its jobs.", [](const HostMessage& pool) { return pool.jobs; });
}

}  // namespace farheap
