// What batches of events may have done, as a table.

#include "pager/core/mapping/change_plan.h"

#include "common/base/format.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using enum MappingEvent::Kind;

PageRange Pages(uint64_t begin, uint64_t end) { return {PageNumber{begin}, PageNumber{end}}; }
MappingEvent Remove(uint64_t begin, uint64_t end) { return {kRemove, Pages(begin, end)}; }
MappingEvent Unmap(uint64_t begin, uint64_t end) { return {kUnmap, Pages(begin, end)}; }
MappingEvent Remap(uint64_t begin, uint64_t end, uint64_t to) {
  return {kRemap, Pages(begin, end), PageNumber{to}};
}

// The first thread is in mremap, and any other in munmap.
MappingEvent Held(MappingEvent event, pid_t thread = 1) {
  event.held = thread;
  event.held_in_remap = thread == 1;
  return event;
}

MappingEvent Announced(MappingEvent event) {
  event.announced = true;
  return event;
}

MappingEvent Inherited(MappingEvent event) {
  event.inherited = true;
  return event;
}

// Each run of pages as "first-end:", then where it may be, "?" if an unmap may have taken it, and "~" if a
// madvise may have.
std::string Describe(const std::vector<MappingEvent>& events) {
  uint64_t last_run = 0;
  const ChangePlan plan(events, last_run);
  std::string text;
  plan.fates().ForEach(kAllPages, [&](PageRange pages, const ChangePlan::Fate& fate) {
    std::string places;
    for (const ChangePlan::Place& place : fate.places)
      places += Format("{}{}", places.empty() ? "" : "|", Index(place.Of(pages.begin)));
    text += Format("{}-{}:{}{}{} ", Index(pages.begin), Index(pages.end), places.empty() ? "gone" : places,
                   fate.doubt.run != 0 ? "?" : "", fate.removal != ChangePlan::Removal::kNone ? "~" : "");
  });
  plan.removed().ForEach(kAllPages, [&](PageRange pages, bool) {
    text += Format("drop {}-{} ", Index(pages.begin), Index(pages.end));
  });
  return text.substr(0, text.size() - 1);
}

TEST_CASE("A batch of events gives every place where pages may be, and no other") {
  const struct {
    const char* calls;
    std::vector<MappingEvent> events;
    const char* plan;
  } rows[] = {
      {"munmap, which may have failed", {Unmap(10, 20)}, "10-20:10?"},
      {"a move", {Remap(10, 20, 50), Unmap(10, 20)}, "10-20:50 50-60:gone"},
      {"a move that keeps its source", {Remap(10, 20, 50)}, "10-20:50 50-60:gone"},
      {"a move onto a mapping", {Unmap(50, 60), Remap(10, 20, 50), Unmap(10, 20)}, "10-20:50 50-60:gone?"},
      {"a move that grows over a longer mapping",
       {Announced(Unmap(50, 70)), Announced(Remap(10, 20, 50)), Announced(Unmap(10, 20))},
       "10-20:50 50-70:gone?"},
      {"a move that shrinks, with the true length",
       {Remap(10, 14, 50), Unmap(14, 20), Unmap(10, 14)},
       "10-14:50 14-20:14? 50-54:gone"},
      {"the same with the old length",
       {Announced(Remap(10, 20, 50)), Announced(Unmap(14, 20)), Announced(Unmap(10, 14))},
       "10-14:50 14-20:14? 50-54:gone"},
      {"the same events from unknown callers, who may have kept the source and then unmapped it",
       {Remap(10, 20, 50), Unmap(14, 20), Unmap(10, 14)},
       "10-14:50? 14-20:14|54? 50-54:gone 54-60:54"},
      {"a move into a range whose own move is heard of later",
       {Remap(30, 40, 10), Unmap(30, 40), Remap(10, 20, 50), Unmap(10, 20)},
       "10-20:50 30-40:10|50 50-60:gone"},
      {"the same with the first caller held, so that it cannot have made the second move",
       {Remap(30, 40, 10), Held(Unmap(30, 40)), Remap(10, 20, 50), Unmap(10, 20)},
       "10-20:50 30-40:10 50-60:gone"},
      {"a late munmap of the range that a held move has taken",
       {Held(Remap(30, 40, 10)), Held(Unmap(30, 40)), Held(Unmap(10, 20), 2)},
       "10-20:gone? 30-40:10"},
      {"a discard, and then a move",
       {Remove(10, 12), Remap(10, 20, 50), Unmap(10, 20)},
       "10-12:50~ 12-20:52 50-60:gone drop 10-12"},
      {"a move, and then a discard",
       {Remap(10, 20, 50), Unmap(10, 20), Remove(50, 52)},
       "10-12:50~ 12-20:52 50-60:gone drop 50-52"},
      {"a discard, and then another mapping's arrival",
       {Remove(50, 52), Unmap(50, 60), Remap(10, 20, 50), Unmap(10, 20)},
       "10-20:50 50-52:gone?~ 52-60:gone?"},
      {"a discard beside a fork, which drops nothing of the child's for certain",
       {Inherited(Remove(10, 12))},
       "10-12:10~"},
      {"a move beside a fork",
       {Inherited(Remap(10, 20, 50)), Inherited(Unmap(10, 20))},
       "10-20:10|50 50-60:gone"},
      {"a move that shrinks beside a fork, with the old length, which reaches into the next mapping",
       {Inherited(Remap(10, 20, 50)), Inherited(Unmap(14, 20)), Inherited(Unmap(10, 14))},
       "10-14:10|50? 14-20:14|54? 50-54:gone 54-60:54"},
      {"a move onto a mapping beside a fork",
       {Inherited(Unmap(50, 60)), Inherited(Remap(10, 20, 50)), Inherited(Unmap(10, 20))},
       "10-20:10|50 50-60:50?"},
  };
  for (const auto& row : rows) {
    INFO(row.calls);
    CHECK(Describe(row.events) == row.plan);
  }
}

}  // namespace
}  // namespace farheap
