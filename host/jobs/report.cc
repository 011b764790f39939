#include "host/jobs/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/os/cgroup.h"
#include "common/text/text.h"

namespace farheap {
namespace {

using Value = nlohmann::ordered_json;

const Value& Member(const Value& object, const char* key) {
  static const Value absent;
  return object.contains(key) ? object[key] : absent;
}

uint64_t CountOf(const Value& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  const double real = value.is_number() ? value.get<double>() : 0;
  return static_cast<uint64_t>(std::clamp(real, 0.0, 1e19));
}

std::string TextOf(const Value& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::vector<Report::CurvePoint> CurveOf(const Value& points) {
  std::vector<Report::CurvePoint> curve;
  for (const Value& point : points)
    curve.push_back({CountOf(Member(point, "budget_bytes")), CountOf(Member(point, "misses"))});
  return curve;
}

#define KEY(name) std::pair(#name, &Report::name)
constexpr std::pair<const char*, uint64_t Report::*> kNumbers[] = {
    KEY(pager_pid),         KEY(elapsed_seconds),   KEY(budget_bytes),         KEY(local_bytes),
    KEY(peak_local_bytes),  KEY(unevictable_bytes), KEY(pager_peak_rss_bytes), KEY(faults),
    KEY(demand_misses),     KEY(first_touches),     KEY(write_faults),         KEY(stall_ns),
    KEY(pages_prefetched),  KEY(prefetch_used),     KEY(pages_evicted),        KEY(files),
    KEY(used_bytes),        KEY(free_bytes),        KEY(remote_bytes),         KEY(spilled_bytes),
    KEY(pages_fetched),     KEY(pages_written),     KEY(pages_repaired),       KEY(pages_degraded),
    KEY(checksum_failures), KEY(outside_bytes),     KEY(pending_bytes),        KEY(saved_bytes),
    KEY(ceiling_bytes),     KEY(size_bytes)};
#undef KEY

}  // namespace

Result<Report> Report::Parse(std::string_view reply) {
  // Writing a value out again recurses, so its depth must be bounded.
  constexpr int kDeepest = 8;
  bool too_deep = false;
  const auto watch_depth = [&](int depth, Value::parse_event_t, const Value&) {
    too_deep = too_deep || depth > kDeepest;
    return !too_deep;
  };
  const Value object = Value::parse(reply, watch_depth, /*allow_exceptions=*/false);
  if (too_deep || !object.is_object()) return Error{"its reply is not a report", EPROTO};
  if (object.contains("error")) return Error{TextOf(object["error"]), EINVAL};

  Report report;
  report.json = object.dump(-1, ' ', /*ensure_ascii=*/true);
  const std::string kind = TextOf(Member(object, "kind"));
  report.kind = kind == "mount" ? Kind::kMount : kind == "swap" ? Kind::kSwap : Kind::kJob;
  report.reserved = Member(object, "reserved") == true;
  report.budget_mode = TextOf(Member(object, "budget_mode"));
  report.hit_source = TextOf(Member(object, "hit_source"));
  report.pool = TextOf(Member(object, "pool"));
  report.cgroup = TextOf(Member(object, "cgroup"));
  report.scope = TextOf(Member(object, "scope"));
  report.resizing = Member(object, "resizing") == true;
  report.loss = TextOf(Member(object, "loss"));
  report.pid = static_cast<pid_t>(CountOf(Member(object, "pid")));
  for (const auto& [key, number] : kNumbers) report.*number = CountOf(Member(object, key));
  const auto latency = [&](const char* key) {
    return CountOf(Member(Member(object, "miss_latency_ns"), key));
  };
  report.miss_latency_ns = {latency("p50"), latency("p90"), latency("p99"), latency("max")};
  // Iterating over a string gives that string, and over a missing member nothing.
  std::vector<std::string> words;
  for (const char* key : {"command", "mount_point", "device", "socket"}) {
    for (const Value& word : Member(object, key)) words.push_back(TextOf(word));
  }
  report.title = Join(words, " ");
  // A process that has set its title has its arguments in the first word.
  if (!words.empty()) report.program = words[0].substr(0, words[0].find(' '));
  report.program.erase(0, report.program.rfind('/') + 1);
  for (const Value& past : Member(object, "budget_history"))
    report.budget_history.push_back({CountOf(Member(past, "budget_bytes")), CountOf(Member(past, "time_ns")),
                                     CountOf(Member(past, "stall_ns"))});
  for (const Value& pid : Member(object, "pids")) report.pids.push_back(static_cast<pid_t>(CountOf(pid)));
  for (const Value& pid : Member(object, "all_pids"))
    report.all_pids.push_back(static_cast<pid_t>(CountOf(pid)));
  report.all_local = Member(object, "all_local") == true;
  for (const Value& server : Member(object, "servers")) {
    report.servers.push_back({TextOf(Member(server, "url")), TextOf(Member(server, "state")),
                              CountOf(Member(server, "granted_bytes")),
                              CountOf(Member(server, "stored_bytes"))});
  }
  report.miss_curve = CurveOf(Member(object, "miss_curve"));
  report.smaller_miss_curve = CurveOf(Member(object, "smaller_miss_curve"));
  return report;
}

void Report::Translate(const std::function<pid_t(pid_t)>& own_pid, pid_t listener) {
  const auto translated = [&](std::vector<pid_t> list) {
    std::ranges::transform(list, list.begin(), own_pid);
    std::erase(list, 0);
    return list;
  };
  Value object = Value::parse(json);
  // A command that has ended leaves its number to others, so the pager's stands in.
  const pid_t command = own_pid(pid) != 0 ? own_pid(pid) : listener;
  object["pid"] = command;
  if (is_job()) {
    object["pager_pid"] = listener;
    object["pids"] = translated(pids);
    object["all_pids"] = translated(all_pids);
    if (const std::string name = CgroupNameOf(command); scope != "cgroup" && !name.empty())
      object["cgroup"] = name;
  }
  if (Result<Report> parsed = Parse(object.dump(-1, ' ', true, Value::error_handler_t::replace)))
    *this = std::move(*parsed);
}

}  // namespace farheap
