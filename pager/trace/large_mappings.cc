#include "pager/trace/large_mappings.h"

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

}  // namespace

std::vector<FoundMapping> ChooseLargeMappings(std::span<const MapsLine> maps,
                                              std::span<const PageRange> thread_blocks) {
  std::vector<FoundMapping> chosen;
  for (size_t i = 0; i < maps.size(); ++i) {
    const MapsLine& line = maps[i];
    const bool reserved = line.permissions == "---p";
    if (!IsAnonymous(line) || !(reserved || line.permissions.starts_with("rw")) ||
        line.addresses.size() < (reserved ? kSmallestReservation : kSmallest))
      continue;
    const PageRange pages = PagesOf(line.addresses);
    const MapsLine* below =
        i > 0 && maps[i - 1].addresses.end == line.addresses.begin ? &maps[i - 1] : nullptr;
    const bool guarded = below != nullptr && IsAnonymous(*below) && below->permissions == "---p" &&
                         below->addresses.size() <= kLargestGuard &&
                         line.addresses.begin % kArenaAlignment != 0;
    const bool ends_in_thread_block =
        std::ranges::any_of(thread_blocks, [&](PageRange block) { return block.Contains(pages.end - 1); });
    if ((guarded && (ends_in_thread_block || line.addresses.size() <= kLargestStack)) ||
        (ends_in_thread_block && line.addresses.size() <= kLargestStack))
      continue;
    chosen.push_back({pages, !reserved});
  }
  return chosen;
}

}  // namespace farheap
