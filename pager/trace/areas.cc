#include "pager/trace/areas.h"

#include "common/os/proc_maps.h"
#include "pager/protocol/injection.h"

namespace farheap {
namespace {

constexpr uint64_t kSmallest = kMiB;
// Runtimes reserve their heaps and commit them piece by piece, which raises an event once the reservation is
// registered. A new stack is inaccessible for a moment too, and is smaller.
constexpr uint64_t kSmallestReservation = 12 * kMiB;
constexpr uint64_t kLargestGuard = 64 * kKiB;
// glibc's heaps are aligned to this, and one may begin just above the unused end of another.
constexpr uint64_t kArenaAlignment = 64 * kMiB;
// A thread's stack may have merged with the mapping below it, and is rarely larger than this.
constexpr uint64_t kLargestStack = 64 * kMiB;

bool IsAnonymous(const MapsLine& line) {
  return line.permissions.ends_with('p') &&
         (line.name.empty() || line.name == "[heap]" || line.name.starts_with("[anon:"));
}

bool IsLarge(const MapsLine& line) {
  return line.permissions == "---p"
             ? line.addresses.size() >= kSmallestReservation
             : line.permissions.starts_with("rw") && line.addresses.size() >= kSmallest;
}

class ProcessLayout {
 public:
  ProcessLayout(std::span<const MapsLine> maps, std::span<const PageRange> thread_blocks,
                const JobCredentials& job)
      : maps_(maps), thread_blocks_(thread_blocks) {
    for (const MapsLine& line : maps) {
      if (line.name.find(job.MemoryName().view()) == std::string::npos) continue;
      // The channel shares a page table with the agent's other memory. The marker lies among the pages that a
      // fork keeps.
      using Anchor = InjectedRegion::Anchor;
      const bool channel = line.permissions.ends_with('s');
      const uint64_t begin =
          line.addresses.begin - (channel ? line.addresses.begin % kPageTableSpan : offsetof(Anchor, marker));
      agents_.push_back({begin, begin + (channel ? kPageTableSpan : sizeof(Anchor))});
    }
  }

  bool StaysLocal(size_t i, bool has_preload) const {
    const MapsLine& line = maps_[i];
    const auto is_agents = [&](ByteRange addresses) { return addresses.Overlaps(line.addresses); };
    if (!IsAnonymous(line) || std::ranges::any_of(agents_, is_agents) || IsStack(i) ||
        (i + 1 < maps_.size() && HasGuard(i + 1) && IsStack(i + 1)))
      return true;
    // The last case is a small program's or library's static data.
    const MapsLine* below = Below(i);
    return !IsLarge(line) && (has_preload || line.permissions[2] == 'x' ||
                              (below != nullptr && !IsAnonymous(*below) && below->permissions == "rw-p"));
  }

 private:
  const MapsLine* Below(size_t i) const {
    return i > 0 && maps_[i - 1].addresses.end == maps_[i].addresses.begin ? &maps_[i - 1] : nullptr;
  }

  bool HasGuard(size_t i) const {
    const MapsLine* below = Below(i);
    return below != nullptr && IsAnonymous(*below) && below->permissions == "---p" &&
           below->addresses.size() <= kLargestGuard && maps_[i].addresses.begin % kArenaAlignment != 0;
  }

  bool IsStack(size_t i) const {
    const MapsLine& line = maps_[i];
    const bool small = line.addresses.size() <= kLargestStack;
    const bool ends_in_thread_block = std::ranges::any_of(
        thread_blocks_, [&](PageRange block) { return block.Contains(PagesOf(line.addresses).end - 1); });
    return line.permissions.starts_with("rw") &&
           (HasGuard(i) ? ends_in_thread_block || small : ends_in_thread_block && small);
  }

  std::span<const MapsLine> maps_;
  std::span<const PageRange> thread_blocks_;
  std::vector<ByteRange> agents_;
};

}  // namespace

std::vector<FoundArea> ChooseAreas(std::span<const MapsLine> maps, std::span<const PageRange> thread_blocks,
                                   const JobCredentials& job, bool has_preload) {
  const ProcessLayout layout(maps, thread_blocks, job);
  std::vector<FoundArea> areas;
  for (size_t begin = 0, end = 0; begin < maps.size(); begin = end + 1) {
    FoundArea area;
    for (end = begin; end < maps.size() && !layout.StaysLocal(end, has_preload); ++end)
      area.mappings.push_back({PagesOf(maps[end].addresses), maps[end].permissions != "---p"});
    if (std::ranges::none_of(maps.subspan(begin, end - begin), IsLarge)) continue;
    // The main thread's stack grows down into the addresses below it.
    const bool open_above = end == maps.size() || maps[end].name == "[stack]";
    area.pages = PagesOf({begin > 0 ? maps[begin - 1].addresses.end : maps[begin].addresses.begin,
                          open_above ? maps[end - 1].addresses.end : maps[end].addresses.begin});
    areas.push_back(std::move(area));
  }
  return areas;
}

}  // namespace farheap
