#include "cli/status/status_text.h"

#include <map>

#include "common/base/log.h"
#include "common/base/page.h"
#include "common/text/json.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/table.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr size_t kLongestTitle = 60;

std::string Count(uint64_t count) { return FormatCount(static_cast<double>(count)); }
std::string Nanoseconds(uint64_t count) { return FormatDuration(std::chrono::nanoseconds(count)); }

std::string Pages(uint64_t count) {
  return Format("{} {} ({})", Count(count), count == 1 ? "page" : "pages", FormatSize(count * kPageSize));
}

void AddJobRows(const Report& job, Table& rows) {
  rows.Add({"running", Format("{}, {} attached", UptimeText(job.elapsed_seconds), job.pids.size())});
  if (!job.cgroup.empty()) rows.Add({"cgroup", Shortened(job.cgroup, 4 * kLongestTitle)});
  rows.Add({"local", Format("{} of {}{}, peak {}", FormatSize(job.local_bytes), FormatSize(job.budget_bytes),
                            BudgetModeText(job), FormatSize(job.peak_local_bytes))});
  if (job.all_local) rows.Add({"eviction", "stopped by 'farheap fetch'"});
  if (job.pending_bytes > 0)
    rows.Add({"pending", FormatSize(job.pending_bytes) + " more is local, until there is room for it"});
  rows.Add({"outside", OutsideText(job)});
  if (job.unevictable_bytes > 0) rows.Add({"unevictable", FormatSize(job.unevictable_bytes)});
  rows.Add({"remote", FormatSize(job.remote_bytes)});
  rows.Add({"saved", FormatSize(job.saved_bytes) + " of this host's RAM"});
  rows.Add({"faults", Format("{}: {} misses, {} first touches, {} first writes", Count(job.faults),
                             Count(job.demand_misses), Count(job.first_touches), Count(job.write_faults))});
  const bool sees_hits = !job.hit_source.empty() && job.hit_source != "misses";
  rows.Add({"hits", sees_hits
                        ? "seen through " + job.hit_source
                        : "not seen; that takes a kernel that shows them, and root or the host service"});
  rows.Add({"miss latency", LatencyText(job)});
  rows.Add({"stalled", Nanoseconds(job.stall_ns) + ", summed over threads"});
  rows.Add({"fetched", Pages(job.pages_fetched)});
  if (const uint64_t ahead = job.pages_prefetched; ahead > 0) {
    rows.Add({"prefetched",
              Format("{}, {} used", Pages(job.pages_prefetched), PercentText(job.prefetch_used, ahead))});
  }
  rows.Add({"evicted", Format("{}, {} written", Pages(job.pages_evicted), Count(job.pages_written))});
  rows.Add({"pager", Format("pid {}, peak {}", job.pager_pid, FormatSize(job.pager_peak_rss_bytes))});
}

void AddMountRows(const Report& mount, Table& rows) {
  rows.Add({"used", UsageText(mount)});
  rows.Add({"free", FormatSize(mount.free_bytes)});
  rows.Add({"remote", FormatSize(mount.remote_bytes)});
  rows.Add({"fetched", Pages(mount.pages_fetched)});
  rows.Add({"written", Pages(mount.pages_written)});
}

void AddTroubleRows(const Report& report, Table& rows) {
  if (!report.loss.empty()) rows.Add({"data lost", report.loss});
  if (report.kind == Report::Kind::kSwap && !report.reserved)
    rows.Add({"room", "the servers do not keep room for all of it, so writes may fail; add a server"});
  if (report.spilled_bytes > 0) rows.Add({"spilled", FormatSize(report.spilled_bytes) + " on disk"});
  const uint64_t repaired = report.pages_repaired;
  const uint64_t degraded = report.pages_degraded;
  if (repaired + degraded > 0) {
    rows.Add({"repair", Format("{} pages repaired, {} still short of redundancy ({} done)", Count(repaired),
                               Count(degraded), PercentText(repaired, repaired + degraded))});
  }
  if (report.checksum_failures > 0) rows.Add({"bad checksums", Count(report.checksum_failures)});
}

std::string_view StateOf(const fabric::ClientStatus& client) {
  if (!client.connected) return "disconnected";
  return client.stuck ? "stuck" : "connected";
}

}  // namespace

std::string OverviewText(std::span<const JobInfo> jobs) {
  Table job_rows("rrrrrrrllll");
  job_rows.Add({"PID", "LOCAL", "BUDGET", "OUTSIDE", "REMOTE", "MISSES", "STALLED", "POOL", "SERVERS",
                "CGROUP", "COMMAND"});
  Table mounts("rrrrll");
  mounts.Add({"PID", "FILES", "USED", "REMOTE", "SERVERS", "MOUNT POINT"});
  Table devices("rrrrll");
  devices.Add({"PID", "SIZE", "USED", "REMOTE", "SERVERS", "SWAP DEVICE"});
  for (const JobInfo& job : jobs) {
    const Report& each = job.report;
    if (each.kind == Report::Kind::kSwap) {
      devices.Add({std::to_string(each.pid), FormatSize(each.size_bytes), FormatSize(each.used_bytes),
                   FormatSize(each.remote_bytes), HealthText(each), each.title});
    } else if (each.kind == Report::Kind::kMount) {
      mounts.Add({std::to_string(each.pid), Count(each.files), FormatSize(each.used_bytes),
                  FormatSize(each.remote_bytes), HealthText(each), each.title});
    } else {
      job_rows.Add({std::to_string(each.pid), FormatSize(each.local_bytes), FormatSize(each.budget_bytes),
                    FormatSize(each.outside_bytes), FormatSize(each.remote_bytes), Count(each.demand_misses),
                    Nanoseconds(each.stall_ns),
                    each.pool.empty() ? "-" : Shortened(each.pool, kLongestPoolName), HealthText(each),
                    CgroupText(each), Shortened(each.title, kLongestTitle)});
    }
  }
  std::vector<std::string> parts;
  using enum Report::Kind;
  for (const auto& [kind, table] : {std::pair(kJob, &job_rows), {kMount, &mounts}, {kSwap, &devices}}) {
    if (std::ranges::count(jobs, kind, [](const JobInfo& job) { return job.report.kind; }) > 0)
      parts.push_back(table->Text());
  }
  return parts.empty() ? "No jobs or mounts are running.\n" : Join(parts, "\n");
}

std::string DetailText(const Report& report) {
  Table rows("ll");
  if (!report.is_job()) {
    AddMountRows(report, rows);
  } else {
    AddJobRows(report, rows);
  }
  AddTroubleRows(report, rows);
  Table servers("llrr");
  servers.Add({"SERVER", "STATE", "GRANTED", "STORED"});
  for (const Report::Server& server : report.servers) {
    servers.Add(
        {server.url, server.state, FormatSize(server.granted_bytes), FormatSize(server.stored_bytes)});
  }
  std::string text = Format("{} {}: {}\n{}", KindText(report), report.pid,
                            Printable(Shortened(report.title, 4 * kLongestTitle)), rows.Text("  "));
  if (!report.servers.empty()) text += "\n" + servers.Text("  ");
  if (report.is_job()) text += "\n" + SizingAdvice(report);
  return text;
}

std::string_view ServerState(const fabric::ServerStatus& status) {
  if (!status.draining) return "serving";
  return status.used_bytes == 0 ? "drained" : "draining";
}

std::string ServerText(const std::string& url, const fabric::ServerStatus& status) {
  Table rows("ll");
  rows.Add({"state", std::string(ServerState(status))});
  rows.Add({"version", status.version});
  rows.Add({"running", UptimeText(status.uptime_seconds)});
  rows.Add(
      {"granted", Format("{} of {} ({})", FormatSize(status.used_bytes), FormatSize(status.capacity_bytes),
                         PercentText(status.used_bytes, status.capacity_bytes))});
  rows.Add({"quota", status.quota_bytes == 0 ? "none" : FormatSize(status.quota_bytes) + " for each client"});
  rows.Add({"grace", UptimeText(status.grace_seconds)});
  rows.Add({"clients", std::to_string(status.clients.size())});
  Table clients("rlllrll");
  clients.Add({"GRANTED", "STATE", "HOST", "USER", "PID", "PROGRAM", "CLIENT"});
  for (const fabric::ClientStatus& client : status.clients) {
    const fabric::Owner owner = client.owner.pid != 0 ? client.owner : fabric::Owner{"-", "-", "-"};
    clients.Add({FormatSize(client.used_bytes), std::string(StateOf(client)), owner.host, owner.user,
                 owner.pid != 0 ? std::to_string(owner.pid) : "-", owner.program, client.name});
  }
  return Format("Server {}\n{}{}", Printable(url), rows.Text("  "),
                status.clients.empty() ? "" : "\n" + clients.Text("  "));
}

std::string ServerJson(const std::string& url, const fabric::ServerStatus& status) {
  Json sessions = Json::Array();
  for (const fabric::ClientStatus& client : status.clients) {
    const auto stated = [&](const Json& value) {
      return client.owner.pid != 0 ? value : Json::FromText("null");
    };
    sessions.Push(Json::Object()
                      .Set("name", client.name)
                      .Set("used_bytes", client.used_bytes)
                      .Set("state", StateOf(client))
                      .Set("host", stated(client.owner.host))
                      .Set("user", stated(client.owner.user))
                      .Set("pid", stated(client.owner.pid))
                      .Set("program", stated(client.owner.program)));
  }
  return Json::Object()
      .Set("kind", "server")
      .Set("url", url)
      .Set("version", status.version)
      .Set("capacity_bytes", status.capacity_bytes)
      .Set("used_bytes", status.used_bytes)
      .Set("clients", status.clients.size())
      .Set("draining", status.draining)
      .Set("quota_bytes", status.quota_bytes)
      .Set("grace_seconds", status.grace_seconds)
      .Set("uptime_seconds", status.uptime_seconds)
      .Set("sessions", sessions)
      .text();
}

std::string HealthText(const Report& report) {
  std::map<std::string, size_t> by_state;
  for (const Report::Server& server : report.servers) ++by_state[server.state];
  std::vector<std::string> parts;
  for (const auto& [state, count] : by_state) {
    parts.insert(state == "up" ? parts.begin() : parts.end(), Format("{} {}", count, state));
  }
  if (report.pages_degraded > 0) parts.push_back(Count(report.pages_degraded) + " pages degraded");
  if (report.kind == Report::Kind::kSwap && !report.reserved) parts.emplace_back("short of room");
  if (!report.loss.empty()) parts.emplace_back("data lost");
  return parts.empty() ? "-" : Join(parts, ", ");
}

std::string_view KindText(const Report& report) {
  return report.is_job() ? "Job" : report.kind == Report::Kind::kMount ? "Mount" : "Swap device";
}

std::string CgroupText(const Report& job) {
  const std::string last = job.cgroup.substr(job.cgroup.rfind('/') + 1);
  return last.empty() ? "-" : Shortened(last, kLongestTitle / 2);
}

std::string BudgetModeText(const Report& job) {
  if (!job.pool.empty()) return Format(" (pool {})", Shortened(job.pool, kLongestPoolName));
  return job.budget_mode == "auto" ? " (auto)" : job.budget_mode == "stall" ? " (by stalls)" : "";
}

std::string HostText(std::span<const JobInfo> jobs, std::span<const HostMessage> pools) {
  const auto saved = [&](std::optional<std::string_view> pool) {
    uint64_t bytes = 0;
    for (const JobInfo& job : jobs) bytes += !pool || job.report.pool == *pool ? job.report.saved_bytes : 0;
    return bytes;
  };
  Table table("lrrrrr");
  table.Add({"POOL", "SIZE", "GRANTED", "LOCAL", "SAVED", "JOBS"});
  for (const HostMessage& pool : pools) {
    const bool named = static_cast<bool>(CheckPoolName(pool.pool.view()));
    table.Add({std::string(pool.pool.view()), FormatSize(pool.pool_bytes),
               FormatSize(pool.report.budget_bytes), FormatSize(pool.report.local_bytes),
               named ? FormatSize(saved(pool.pool.view())) : "-", std::to_string(pool.jobs)});
  }
  return (pools.empty() ? "" : "\n" + table.Text()) +
         (saved({}) == 0 ? "" : Format("\nThese jobs save {} of this host's RAM.\n", FormatSize(saved({}))));
}

std::string PoolsJson(std::span<const HostMessage> pools) {
  Json all = Json::Array();
  for (const HostMessage& pool : pools) {
    all.Push(Json::Object()
                 .Set("kind", "pool")
                 .Set("name", pool.pool.view())
                 .Set("size_bytes", pool.pool_bytes)
                 .Set("granted_bytes", pool.report.budget_bytes)
                 .Set("local_bytes", pool.report.local_bytes)
                 .Set("jobs", pool.jobs));
  }
  return all.text();
}

std::string OutsideText(const Report& job) {
  return FormatSize(job.outside_bytes) +
         (job.outside_bytes > job.budget_bytes ? " not paged, more than the budget" : " not paged");
}

std::string LatencyText(const Report& job) {
  const auto& [p50, p90, p99, max] = job.miss_latency_ns;
  if (max == 0) return "-";
  return Format("p50 {}, p90 {}, p99 {}, max {}", Nanoseconds(p50), Nanoseconds(p90), Nanoseconds(p99),
                Nanoseconds(max));
}

std::string UsageText(const Report& mount) {
  if (mount.kind == Report::Kind::kSwap)
    return Format("{} of {}", FormatSize(mount.used_bytes), FormatSize(mount.size_bytes));
  const uint64_t files = mount.files;
  return Format("{} in {}{}", FormatSize(mount.used_bytes), files, files == 1 ? " file" : " files");
}

std::string PercentText(uint64_t part, uint64_t whole) {
  if (whole == 0) return "-";
  // Rounded down, so that 100% means all.
  return Format("{}%", static_cast<uint64_t>(100 * static_cast<double>(part) / static_cast<double>(whole)));
}

std::string UptimeText(uint64_t seconds) {
  if (seconds < 60) return Format("{} s", seconds);
  return FormatDuration(std::chrono::seconds(std::min<uint64_t>(seconds, UINT32_MAX)));
}

}  // namespace farheap
