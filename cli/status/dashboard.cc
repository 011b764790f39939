#include "cli/status/dashboard.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/status/status_text.h"
#include "common/base/log.h"
#include "common/base/page.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/table.h"

namespace farheap {
namespace {

constexpr size_t kLongestGraph = 60;
constexpr std::array kRatedKeys = {"faults", "demand_misses", "stall_ns", "pages_fetched", "pages_written"};
constexpr std::array<std::string_view, 8> kBlocks = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr std::array<std::string_view, 8> kAsciiBlocks = {"_", ".", ":", "-", "=", "+", "*", "#"};

std::string EventRate(double rate) { return FormatCount(rate) + "/s"; }
std::string PageRate(double rate) {
  return FormatSize(static_cast<uint64_t>(std::min(rate, 1e15) * kPageSize)) + "/s";
}
// Above 100% when several threads wait at once.
std::string StallRate(double nanoseconds) { return FormatFixed(nanoseconds / 1e7, 0) + "%"; }

std::string PrefetchText(const Report& job) {
  if (job.Count("pages_prefetched") == 0) return "-";
  return PercentText(job.Count("prefetch_used"), job.Count("pages_prefetched")) + " used";
}

std::string ServersText(const Report& report) {
  std::string text = HealthText(report);
  for (const Report::Server& server : report.servers) {
    if (server.state != "up") text += "; " + server.url + " " + server.state;
  }
  return text;
}

}  // namespace

double Dashboard::History::Rate(const std::string& key) const {
  const auto found = rates.find(key);
  return found == rates.end() ? 0 : found->second.back();
}

void Dashboard::Record(std::span<const JobInfo> jobs, Time now) {
  std::map<std::string, History> current;
  order_.clear();
  for (const auto& [socket, uid, listener, report] : jobs) {
    History history;
    if (const auto known = histories_.find(socket); known != histories_.end() && now > known->second.time) {
      history = std::move(known->second);
      const double seconds = std::chrono::duration<double>(now - history.time).count();
      for (const char* key : kRatedKeys) {
        std::deque<double>& rates = history.rates[key];
        const uint64_t before = std::min(history.last.Count(key), report.Count(key));
        rates.push_back(static_cast<double>(report.Count(key) - before) / seconds);
        if (rates.size() > kLongestGraph) rates.pop_front();
      }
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
  const auto size = [&](const char* key) { return FormatSize(report.Count(key)); };
  Table table("ll");
  const auto add_graph = [&](const char* label, const char* key, std::string (*format)(double)) {
    // A steady width keeps the graphs from jumping as the figures change.
    std::string figure = history.rates.empty() ? "-" : format(history.Rate(key));
    figure.resize(std::max<size_t>(figure.size(), 12), ' ');
    table.Add({label, figure + Graph(history, key, width)});
  };

  if (report.is_mount) {
    table.Add({"used", UsageText(report)});
  } else {
    table.Add({"local", Gauge(report.Count("local_bytes"), report.Count("budget_bytes"), kGaugeWidth) + " " +
                            size("local_bytes") + " of " + size("budget_bytes") +
                            (report.automatic_budget ? " (auto)" : "")});
  }
  table.Add({"remote",
             size("remote_bytes") +
                 (report.Count("spilled_bytes") > 0 ? ", and " + size("spilled_bytes") + " spilled" : "")});
  if (!report.is_mount) {
    add_graph("faults", "faults", EventRate);
    add_graph("misses", "demand_misses", EventRate);
    add_graph("stalled", "stall_ns", StallRate);
  }
  add_graph("fetched", "pages_fetched", PageRate);
  add_graph("written", "pages_written", PageRate);
  if (!report.is_mount) {
    table.Add({"latency", LatencyText(report)});
    table.Add({"prefetch", PrefetchText(report)});
  }
  table.Add({"servers", ServersText(report)});
  return (report.is_mount ? "Mount " : "Job ") + std::to_string(report.pid()) + ": " +
         Printable(Shortened(report.title, columns)) + "\n" + table.Text("  ");
}

std::string Dashboard::Rows() const {
  std::vector<const History*> busiest;
  for (const std::string& socket : order_) busiest.push_back(&histories_.at(socket));
  std::stable_sort(busiest.begin(), busiest.end(), [](const History* a, const History* b) {
    return a->Rate("pages_fetched") > b->Rate("pages_fetched");
  });
  Table table("rrrrrrll");
  table.Add({"PID", "LOCAL", "REMOTE", "FAULTS", "STALL", "FETCHED", "SERVERS", "NAME"});
  for (const History* history : busiest) {
    const Report& report = history->last;
    const auto for_jobs = [&report](const std::string& cell) { return report.is_mount ? "-" : cell; };
    table.Add({std::to_string(report.pid()), for_jobs(FormatSize(report.Count("local_bytes"))),
               FormatSize(report.Count("remote_bytes")), for_jobs(EventRate(history->Rate("faults"))),
               for_jobs(StallRate(history->Rate("stall_ns"))), PageRate(history->Rate("pages_fetched")),
               HealthText(report), report.title});
  }
  return table.Text();
}

// Scaled to its own highest point. Only zero gets the lowest mark.
std::string Dashboard::Graph(const History& history, const std::string& key, size_t width) const {
  const auto found = history.rates.find(key);
  if (found == history.rates.end() || width == 0) return "";
  const std::deque<double>& rates = found->second;
  const auto first = rates.end() - static_cast<ptrdiff_t>(std::min(width, rates.size()));
  const double highest = *std::max_element(first, rates.end());
  const auto& marks = utf8_ ? kBlocks : kAsciiBlocks;
  std::string graph;
  for (auto rate = first; rate != rates.end(); ++rate) {
    graph += marks[highest > 0 ? static_cast<size_t>(std::ceil(*rate / highest * (marks.size() - 1))) : 0];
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
