#include "tools/simulate/baselines.h"

#include <queue>
#include <utility>
#include <vector>

namespace farheap::simulate {
namespace {

// For each access, when its page's bytes are next needed, or a time past the end.
std::vector<int64_t> NextUses(const Trace& trace) {
  const auto end = static_cast<int64_t>(trace.accesses.size());
  std::vector<int64_t> uses(trace.accesses.size());
  std::vector<int64_t> next(trace.span, end);
  for (size_t i = uses.size(); i-- > 0;) {
    const Access access = trace.accesses[i];
    uses[i] = std::exchange(next[access.page], access.kind == Kind::kFree ? end : static_cast<int64_t>(i));
  }
  return uses;
}

// Resident pages by rank; the highest leaves first.
class RankedPages {
 public:
  explicit RankedPages(size_t span) : ranks_(span, kAbsent) {}

  size_t size() const { return size_; }
  bool Contains(uint32_t page) const { return ranks_[page] != kAbsent; }

  void Set(uint32_t page, int64_t rank) {
    if (!Contains(page)) ++size_;
    ranks_[page] = rank;
    heap_.emplace(rank, page);
  }
  void Remove(uint32_t page) {
    if (Contains(page)) --size_;
    ranks_[page] = kAbsent;
  }
  void RemoveHighest() {
    while (ranks_[heap_.top().second] != heap_.top().first) heap_.pop();
    Remove(heap_.top().second);
  }

 private:
  static constexpr int64_t kAbsent = INT64_MIN;

  std::vector<int64_t> ranks_;
  std::priority_queue<std::pair<int64_t, uint32_t>> heap_;  // Outdated ranks stay until they surface.
  size_t size_ = 0;
};

}  // namespace

uint64_t CountMisses(const Trace& trace, size_t budget_pages, Baseline baseline) {
  const std::vector<int64_t> uses = baseline == Baseline::kBelady ? NextUses(trace) : std::vector<int64_t>();
  RankedPages resident(trace.span);
  std::vector<bool> touched(trace.span);
  uint64_t misses = 0;
  for (size_t i = 0; i < trace.accesses.size(); ++i) {
    const Access access = trace.accesses[i];
    if (access.kind == Kind::kFree) {
      resident.Remove(access.page);
      touched[access.page] = false;
      continue;
    }
    if (!resident.Contains(access.page)) {
      if (touched[access.page] && i >= trace.warm_up) ++misses;
      if (resident.size() == budget_pages) resident.RemoveHighest();
      touched[access.page] = true;
    } else if (baseline == Baseline::kFifo) {
      continue;
    }
    resident.Set(access.page, uses.empty() ? -static_cast<int64_t>(i) : uses[i]);
  }
  return misses;
}

}  // namespace farheap::simulate
