#include "pager/policy/tuning.h"
#include "tests/catch.h"
#include "tools/simulate/baselines.h"
#include "tools/simulate/replay.h"
#include "tools/simulate/synthetic.h"

namespace farheap::simulate {
namespace {

constexpr size_t kPages = 16384;

double Ratio(uint64_t part, uint64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

// Without prefetch, so that this is eviction alone.
double MissesBesideLru(const char* name, size_t pages, size_t budget, Hits hits = Hits::kUnseen) {
  const Trace trace = *Synthesize(name, pages);
  return Ratio(Replay(trace, budget, Prefetch::kOff, hits).traffic.misses,
               CountMisses(trace, budget, Baseline::kLru));
}

Traffic QuarterLocal(const char* name, Prefetch prefetch = Prefetch::kOn, size_t pages = kPages) {
  return Replay(*Synthesize(name, pages), pages / 4, prefetch).traffic;
}

TEST_CASE("the baselines give the textbook's counts") {
  Trace trace;
  for (const size_t page : {7, 0, 1, 2, 0, 3, 0, 4, 2, 3, 0, 3, 2, 1, 2, 0, 1, 7, 0, 1}) trace.Add(page);
  const uint64_t first_touches = trace.PeakPages();
  CHECK(CountMisses(trace, 3, Baseline::kFifo) + first_touches == 15);
  CHECK(CountMisses(trace, 3, Baseline::kLru) + first_touches == 12);
  CHECK(CountMisses(trace, 3, Baseline::kBelady) + first_touches == 9);
}

TEST_CASE("a freed page is not missed") {
  Trace trace;
  for (const Kind kind : {Kind::kWrite, Kind::kFree, Kind::kRead}) {
    for (size_t page = 0; page < 2000; ++page) trace.Add(page, kind);
  }
  CHECK(CountMisses(trace, 1000, Baseline::kLru) == 0);
  CHECK(Replay(trace, 1000, Prefetch::kOn).traffic.misses == 0);
}

TEST_CASE("a file that is no trace is refused") {
  CHECK(!ReadTrace("/dev/null"));
  CHECK(!ReadTrace("/proc/self/exe"));
}

TEST_CASE("Zipf, with or without a scan, misses no more than under LRU") {
  const char* name = GENERATE("zipf-read", "zipf-write", "zipf-scan");
  const size_t pages = GENERATE(kPages / 2, kPages, 4 * kPages);
  CAPTURE(name, pages);
  CHECK(MissesBesideLru(name, pages, pages / 4) <= 1);
}

TEST_CASE("a shifting hot set misses at most 1.2 times as much as under LRU") {
  const char* name = GENERATE("shifting", "shifting-zipf");
  CAPTURE(name);
  CHECK(MissesBesideLru(name, kPages, kPages / 4) <= 1.2);
}

TEST_CASE(
    "with hits, a shifting hot set misses at most 1.1 times as much as under LRU, however fast it shifts") {
  const char* name = GENERATE("shifting", "shifting-zipf", "shifting-fast");
  CAPTURE(name);
  CHECK(MissesBesideLru(name, kPages, kPages / 4, Hits::kSeen) <= 1.1);
}

TEST_CASE("with hits, Zipf and a loop still miss less than under LRU") {
  CHECK(MissesBesideLru(GENERATE("zipf-read", "zipf-scan"), kPages, kPages / 4, Hits::kSeen) < 0.93);
  CHECK(MissesBesideLru("loop", kPages, kPages * 4 / 5, Hits::kSeen) < 0.6);
}

TEST_CASE("with hits, the miss curve foretells smaller budgets within a quarter") {
  Trace trace = *Synthesize("zipf-read", kPages);
  trace.warm_up = 0;
  const MissCurve::SmallerPoints curve = Replay(trace, kPages / 2, Prefetch::kOff, Hits::kSeen).smaller_curve;
  REQUIRE(curve[1].budget_pages != 0);
  for (const MissCurve::Point& point : curve) {
    if (point.budget_pages == 0) continue;
    const uint64_t real = Replay(trace, point.budget_pages, Prefetch::kOff, Hits::kSeen).traffic.misses;
    CHECK(Ratio(point.misses, real) == Approx(1).margin(0.25));
  }
}

TEST_CASE("without hits, a hot set that shifts fast misses at most 1.55 times as much as under LRU") {
  CHECK(MissesBesideLru("shifting-fast", kPages, kPages / 4) <= 1.55);
}

TEST_CASE("a loop 1.25 times the budget misses at most half as much as under LRU") {
  const size_t pages = GENERATE(kPages / 2, kPages, 2 * kPages, 4 * kPages);
  CAPTURE(pages);
  CHECK(MissesBesideLru("loop", pages, pages * 4 / 5) <= 0.5);
}

TEST_CASE("a loop that just fits displaces what is no longer used") {
  const Prefetch prefetch = GENERATE(Prefetch::kOff, Prefetch::kOn);
  CHECK(Replay(*Synthesize("small-loop", kPages), kPages * 21 / 100, prefetch).traffic.evicted == 0);
}

TEST_CASE("streams are fetched ahead, and little else is") {
  const char* name = GENERATE("scan-read", "scan-write", "backward", "stride-read", "interleaved", "merge");
  CAPTURE(name);
  const Traffic traffic = QuarterLocal(name);
  CHECK(Ratio(traffic.misses, QuarterLocal(name, Prefetch::kOff).misses) < 0.05);
  CHECK(Ratio(traffic.prefetched_used, traffic.prefetched) > 0.8);
}

TEST_CASE("a scan keeps most of the budget in place, and the rest leaves in long runs") {
  const size_t pages = GENERATE(1U, 4U) * kPages;
  // The pager keeps some of the budget free for the scan's runs, so that comes on top.
  const size_t headroom = kTuning.most_headroom.Of(PageCount(pages / 4)).value();
  const Traffic traffic =
      Replay(*Synthesize("scan-write", pages), pages / 4 + headroom, Prefetch::kOn).traffic;
  CHECK(Ratio(traffic.evicted, 4 * pages) < 0.8);
  CHECK(Ratio(traffic.evicted, traffic.evicted_runs) > 16);
}

TEST_CASE("a stride that takes over from a scan is not mistaken for it") {
  Trace trace = *Synthesize("scan-read", kPages);
  trace.warm_up = trace.accesses.size();
  for (size_t i = 0; i < 2 * kPages; ++i) trace.Add(i * 5 % kPages);
  const Traffic traffic = Replay(trace, kPages / 4, Prefetch::kOn).traffic;
  CHECK(Ratio(traffic.prefetched_used, traffic.prefetched) > 0.8);
}

TEST_CASE("neighbours that were used together are fetched together") {
  const Traffic traffic = QuarterLocal("records");
  CHECK(Ratio(traffic.misses, QuarterLocal("records", Prefetch::kOff).misses) < 0.5);
  CHECK(Ratio(traffic.prefetched_used, traffic.prefetched) > 0.7);
}

TEST_CASE("prefetch switches itself off on random access") {
  const char* name = GENERATE("random-read", "zipf-read");
  const size_t pages = GENERATE(kPages / 4, kPages, 4 * kPages);
  CAPTURE(name, pages);
  const Traffic traffic = QuarterLocal(name, Prefetch::kOn, pages);
  CHECK(Ratio(traffic.prefetched, traffic.misses) < 0.02);
}

TEST_CASE("the miss curve foretells larger budgets within a quarter") {
  Trace trace = *Synthesize(GENERATE("zipf-read", "zipf-scan", "random-read"), kPages);
  trace.warm_up = 0;
  const Outcome outcome = Replay(trace, kPages / 4, Prefetch::kOn);
  CHECK(outcome.curve.front().misses == outcome.traffic.misses);
  for (const MissCurve::Point& point : outcome.curve) {
    CAPTURE(point.budget_pages);
    if (point.budget_pages > kPages) CHECK(point.misses == 0);
    if (point.budget_pages > kPages * 3 / 4) continue;
    const uint64_t real = Replay(trace, point.budget_pages, Prefetch::kOn).traffic.misses;
    CHECK(Ratio(point.misses, real) == Approx(1).margin(0.25));
  }
}

}  // namespace
}  // namespace farheap::simulate
