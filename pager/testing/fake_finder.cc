#include "pager/testing/fake_finder.h"

namespace farheap::testing {

using std::chrono::microseconds;

void FakeFinder::Run(pid_t last_thread) {
  for (uint64_t watched = 0;;) {
    if (advising_.empty()) {
      watched = removals_;
      for (pid_t thread = 1; thread <= last_thread; ++thread) advising_.push_back(thread);
    }
    // The kernel does not say what a running thread is doing.
    std::erase_if(advising_, [&](pid_t thread) { return !memory_.Advising(thread) && !scheduler_.OneIn(3); });
    if (advising_.empty()) removals_over_ = watched;
    ReadMappings();
    scheduler_.Sleep(microseconds(scheduler_.Below(300)));
    const auto changed = [&](const FoundArea& area) {
      return std::ranges::any_of(area.mappings,
                                 [&](auto& one) { return !memory_[one.pages.begin].mapping.mapped; });
    };
    if (std::ranges::any_of(found_, changed)) scheduler_.Reach(Situation::kStaleMappingsReported);
    has_report_ = true;
    scheduler_.WaitUntil([this] { return !has_report_; });
    scheduler_.Sleep(microseconds(scheduler_.Below(3000)));
  }
}

// The kernel gives the list in parts, and mappings can change in between.
void FakeFinder::ReadMappings() {
  found_ = {{memory_.area()}};
  for (PageRange rest = memory_.area(), part; !rest.empty(); rest.begin = part.end) {
    if (scheduler_.OneIn(16)) scheduler_.Preempt();
    part = memory_.FirstMapping(rest);
    const FakePage::Mapping mapping = memory_[part.begin].mapping;
    if (mapping.mapped && !mapping.file) found_.back().mappings.push_back({part});
    if (!mapping.file) continue;
    found_.back().pages.end = part.begin;
    found_.push_back({{part.end, rest.end}});
  }
  std::erase_if(found_, [](const FoundArea& area) { return area.mappings.empty(); });
}

void FakeFinder::Report(Engine& engine, AddressSpace* space) {
  if (!std::exchange(has_report_, false) || space == nullptr) return;
  engine.OnFound(*space, found_, {});
  engine.OnRemovalsOver(*space, removals_over_);
  removals_ = space->scans().removals;
}

}  // namespace farheap::testing
