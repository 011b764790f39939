#include "cli/status/dashboard.h"
#include "cli/status/status_text.h"
#include "common/base/page.h"
#include "common/text/json.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using std::chrono::seconds;

JobInfo From(const std::string& socket, const Json& status) {
  return {.socket = socket, .report = *Report::Parse(status.text())};
}

Json Job(int pid, uint64_t faults) {
  return Json::Object()
      .Set("pid", pid)
      .Set("command", std::vector<std::string>{"sort", "big"})
      .Set("faults", faults)
      .Set("pages_fetched", faults)
      .Set("stall_ns", faults * 100'000)
      .Set("local_bytes", 32 * kMiB)
      .Set("budget_bytes", 64 * kMiB);
}

std::string AdviceFor(std::initializer_list<uint64_t> misses) {
  Report job = *Report::Parse(R"({"pages_evicted": 1})");
  for (const uint64_t count : misses)
    job.miss_curve.push_back({(job.miss_curve.size() + 1) * 64 * kMiB, count});
  return SizingAdvice(job);
}

TEST_CASE("A report of another shape is read as far as it goes, and junk is refused") {
  const Result<Report> odd = Report::Parse(
      R"({"pid": "x", "faults": -1, "servers": [7], "miss_curve": {"a": 1}, "miss_latency_ns": {"p50": 2.5}})");
  REQUIRE(odd);
  CHECK(odd->faults == 0);
  CHECK(odd->miss_latency_ns.p50 == 2);
  CHECK_THAT(DetailText(*odd), ContainsSubstring("Job 0"));
  CHECK_FALSE(Report::Parse("[]"));
  CHECK_FALSE(Report::Parse("{"));
  CHECK_FALSE(Report::Parse("{\"a\":" + std::string(100'000, '[') + std::string(100'000, ']') + "}"));
  CHECK(Report::Parse(R"({"error": "no"})").error().message == "no");
}

TEST_CASE("Advice names the smallest budgets that help") {
  CHECK_THAT(
      AdviceFor({1000, 700, 500, 200, 100, 0}),
      ContainsSubstring("--local 192M would halve") && ContainsSubstring("--local 320M would avoid nine"));
  CHECK_THAT(AdviceFor({1000, 1000, 0}),
             ContainsSubstring("--local 192M would avoid nine") && !ContainsSubstring("halve"));
  CHECK_THAT(AdviceFor({1000, 900}), ContainsSubstring("no budget up to 128 MiB"));
  CHECK_THAT(AdviceFor({0, 0}), ContainsSubstring("would not help"));
  CHECK_THAT(SizingAdvice(*Report::Parse(R"({"peak_local_bytes": 1048576})")),
             ContainsSubstring("fits") && ContainsSubstring("1 MiB"));
}

TEST_CASE("Status shows how far repair has come, and which server is lost") {
  const Json servers = Json::Array()
                           .Push(Json::Object().Set("url", "tcp://a:1").Set("state", "lost"))
                           .Push(Json::Object().Set("url", "tcp://b:1").Set("state", "up"));
  const Report report =
      From("a", Job(7, 0).Set("pages_repaired", 300).Set("pages_degraded", 100).Set("servers", servers))
          .report;
  CHECK_THAT(DetailText(report), ContainsSubstring("75% done") && ContainsSubstring("tcp://a:1  lost"));
  CHECK(HealthText(report) == "1 up, 1 lost, 100 pages degraded");
}

TEST_CASE("A mount that has lost data says so in the list, and says why") {
  const std::vector<JobInfo> mounts = {
      From("a", Json::Object().Set("kind", "mount").Set("mount_point", "/far").Set("loss", "a is gone"))};
  CHECK_THAT(OverviewText(mounts), ContainsSubstring("data lost  /far") && !ContainsSubstring("COMMAND"));
  CHECK_THAT(DetailText(mounts[0].report), ContainsSubstring("a is gone"));
}

TEST_CASE("No view lets a job's words drive the terminal") {
  const std::string words = "a\x1b[2J\u009b\n";
  const Json server = Json::Array().Push(Json::Object().Set("url", words).Set("state", words));
  const std::vector<JobInfo> all = {
      From("a", Json::Object().Set("command", words).Set("servers", server)),
      From("b", Json::Object().Set("kind", "mount").Set("mount_point", words).Set("servers", server))};
  Dashboard dashboard(true);
  dashboard.Record(all, {});
  const fabric::ServerStatus status{.clients = {{.name = words + "\x9b"}}};
  for (const std::string& text : {OverviewText(all), DetailText(all[0].report), DetailText(all[1].report),
                                  dashboard.Text(100, 80), dashboard.Text(3, 80), ServerText("u", status)}) {
    CHECK_THAT(text,
               ContainsSubstring("a\\x1b[2J") && !ContainsSubstring("\x1b") && !ContainsSubstring("\x9b"));
  }
}

TEST_CASE("The dashboard turns counts into rates and graphs") {
  Dashboard dashboard(false);
  Time now;
  for (const uint64_t faults : {5000, 5000, 7000, 21000}) {
    dashboard.Record(std::vector{From("a", Job(7, faults))}, now += seconds(2));
  }
  CHECK_THAT(dashboard.Text(24, 80), ContainsSubstring("Job 7: sort big") &&
                                         ContainsSubstring("7.00k/s     _.#") && ContainsSubstring("70% ") &&
                                         ContainsSubstring("27.3 MiB/s") &&
                                         ContainsSubstring("[##########..........] 32 MiB of 64 MiB"));
  dashboard.Record({}, now);
  CHECK_THAT(dashboard.Text(24, 80), ContainsSubstring("No jobs"));
}

TEST_CASE("Jobs that do not fit the screen get a row each, the busiest first") {
  Dashboard dashboard(true);
  dashboard.Record(std::vector{From("a", Job(111, 0)), From("b", Job(222, 0))}, Time());
  dashboard.Record(std::vector{From("a", Job(111, 1)), From("b", Job(222, 9))}, Time() + seconds(1));
  const std::string text = dashboard.Text(10, 80);
  CHECK(std::count(text.begin(), text.end(), '\n') == 3);
  CHECK(text.find("222") < text.find("111"));
}

}  // namespace
}  // namespace farheap
