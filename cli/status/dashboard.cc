#include "cli/status/dashboard.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/status/status_text.h"
#include "common/base/format.h"
#include "common/base/log.h"
#include "common/base/page.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/table.h"

namespace farheap {
namespace {

constexpr size_t kLongestGraph = 60;
constexpr std::array<std::string_view, 8> kBlocks = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr std::array<std::string_view, 8> kAsciiBlocks = {"_", ".", ":", "-", "=", "+", "*", "#"};

std::string EventRate(double rate) { return FormatCount(rate) + "/s"; }
std::string PageRate(double rate) {
  return FormatSize(static_cast<uint64_t>(std::min(rate, 1e15) * kPageSize)) + "/s";
}
// Above 100% when several threads wait at once.
std::string StallRate(double nanoseconds) { return FormatFixed(nanoseconds / 1e7, 0) + "%"; }

std::string PrefetchText(const Report& job) {
  if (job.pages_prefetched == 0) return "-";
  return PercentText(job.prefetch_used, job.pages_prefetched) + " used";
}

std::string ServersText(const Report& report) {
  std::string text = HealthText(report);
  for (const Report::Server& server : report.servers) {
    if (server.state != "up") text += Format("; {} {}", server.url, server.state);
  }
  return text;
}

}  // namespace

void Dashboard::Record(std::span<const JobInfo> jobs, Time now) {
  std::map<std::string, History> current;
  order_.clear();
  for (const auto& [socket, uid, listener, report, network] : jobs) {
    History history;
    if (const auto known = histories_.find(socket); known != histories_.end() && now > known->second.time) {
      history = std::move(known->second);
      const double seconds = std::chrono::duration<double>(now - history.time).count();
      const auto rate = [&, &after = report](uint64_t Report::* count) {
        return static_cast<double>(after.*count - std::min(history.last.*count, after.*count)) / seconds;
      };
      history.rates.push_back({rate(&Report::faults), rate(&Report::demand_misses), rate(&Report::stall_ns),
                               rate(&Report::pages_fetched), rate(&Report::pages_written)});
      if (history.rates.size() > kLongestGraph) history.rates.pop_front();
    }
    history.last = report;
    history.time = now;
    current[socket] = std::move(history);
    order_.push_back(socket);
  }
  histories_ = std::move(current);
}

std::string Dashboard::Text(size_t rows, size_t columns) const {
  if (order_.empty()) return OverviewText({});
  std::string panels;
  for (const std::string& socket : order_) {
    panels.append(panels.empty() ? "" : "\n").append(Panel(histories_.at(socket), columns));
  }
  const bool fits = static_cast<size_t>(std::count(panels.begin(), panels.end(), '\n')) <= rows;
  return fits ? panels : Rows();
}

std::string Dashboard::Panel(const History& history, size_t columns) const {
  constexpr size_t kBeforeGraph = 26;
  constexpr size_t kGaugeWidth = 20;
  const size_t width = columns - std::min(columns, kBeforeGraph);
  const Report& report = history.last;
  Table table("ll");
  const auto add_graph = [&](const char* label, double Rates::* rate, std::string (*format)(double)) {
    // A steady width keeps the graphs from jumping as the figures change.
    std::string figure = history.rates.empty() ? "-" : format(history.latest().*rate);
    figure.resize(std::max<size_t>(figure.size(), 12), ' ');
    table.Add({label, figure + Graph(history, rate, width)});
  };

  if (!report.is_job()) {
    table.Add({"used", UsageText(report)});
  } else {
    table.Add({"local", Format("{} {} of {}{}", Gauge(report.local_bytes, report.budget_bytes, kGaugeWidth),
                               FormatSize(report.local_bytes), FormatSize(report.budget_bytes),
                               BudgetModeText(report))});
    if (CgroupText(report) != "-") table.Add({"cgroup", Shortened(report.cgroup, width)});
    table.Add({"outside", OutsideText(report)});
    table.Add({"saved", FormatSize(report.saved_bytes)});
  }
  table.Add(
      {"remote",
       FormatSize(report.remote_bytes) +
           (report.spilled_bytes > 0 ? Format(", and {} spilled", FormatSize(report.spilled_bytes)) : "")});
  if (report.is_job()) {
    add_graph("faults", &Rates::faults, EventRate);
    add_graph("misses", &Rates::misses, EventRate);
    add_graph("stalled", &Rates::stall_ns, StallRate);
  }
  add_graph("fetched", &Rates::fetched, PageRate);
  add_graph("written", &Rates::written, PageRate);
  if (report.is_job()) {
    table.Add({"latency", LatencyText(report)});
    table.Add({"prefetch", PrefetchText(report)});
  }
  table.Add({"servers", ServersText(report)});
  return Format("{} {}: {}\n{}", KindText(report), report.pid, Printable(Shortened(report.title, columns)),
                table.Text("  "));
}

std::string Dashboard::Rows() const {
  std::vector<const History*> busiest;
  for (const std::string& socket : order_) busiest.push_back(&histories_.at(socket));
  std::ranges::sort(busiest, {},
                    [](const History* each) { return std::pair(-each->latest().fetched, each->last.pid); });
  Table table("rrrrrrrlll");
  table.Add({"PID", "LOCAL", "OUTSIDE", "REMOTE", "FAULTS", "STALL", "FETCHED", "SERVERS", "CGROUP", "NAME"});
  for (const History* history : busiest) {
    const Report& report = history->last;
    const auto for_jobs = [&report](const std::string& cell) { return !report.is_job() ? "-" : cell; };
    table.Add({std::to_string(report.pid), for_jobs(FormatSize(report.local_bytes)),
               for_jobs(FormatSize(report.outside_bytes)), FormatSize(report.remote_bytes),
               for_jobs(EventRate(history->latest().faults)), for_jobs(StallRate(history->latest().stall_ns)),
               PageRate(history->latest().fetched), HealthText(report), CgroupText(report), report.title});
  }
  return table.Text();
}

// Scaled to its own highest point. Only zero gets the lowest mark.
std::string Dashboard::Graph(const History& history, double Rates::* rate, size_t width) const {
  const auto end = history.rates.end();
  const auto first = end - static_cast<ptrdiff_t>(std::min(width, history.rates.size()));
  double highest = 0;
  for (auto each = first; each != end; ++each) highest = std::max(highest, (*each).*rate);
  const auto& marks = utf8_ ? kBlocks : kAsciiBlocks;
  std::string graph;
  for (auto each = first; each != end; ++each) {
    graph +=
        marks[highest > 0 ? static_cast<size_t>(std::ceil((*each).*rate / highest * (marks.size() - 1))) : 0];
  }
  return graph;
}

std::string Dashboard::Gauge(uint64_t part, uint64_t whole, size_t width) const {
  const double share = whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  const auto filled = static_cast<size_t>(std::lround(std::min(share, 1.0) * static_cast<double>(width)));
  const std::string_view full = utf8_ ? "█" : "#";
  std::string gauge = "[";
  for (size_t i = 0; i < width; ++i) gauge += i < filled ? full : ".";
  return gauge + "]";
}

}  // namespace farheap
