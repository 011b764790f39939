#include "pager/policy/pointer_arrays.h"

#include <algorithm>
#include <cstring>

#include "pager/policy/tuning.h"

namespace farheap {
namespace {

constexpr size_t kWords = kPageSize / sizeof(uint64_t);
constexpr uint64_t kLineBytes = 64;
// A page is read in full only if its first words hold this many pointers.
constexpr size_t kProbedWords = 64;
constexpr size_t kLeastProbedPointers = 8;
// One pointer in so many can start a walk.
constexpr size_t kIndexEvery = 4;
// A walk's next miss is sought this many pointers beyond its window.
constexpr size_t kReach = 16;
constexpr uint64_t kMissesToGoOn = 64;

uint64_t WordOf(PageBytes bytes, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[index * sizeof word], sizeof word);
  return word;
}

uint32_t TagOf(uint64_t address) {
  return static_cast<uint32_t>(address / kLineBytes * 0x9e3779b97f4a7c15 >> 32U);
}

}  // namespace

void PointerArrays::OnArrival(PageKey key, PageBytes bytes) {
  size_t pointers = 0;
  for (size_t i = 0; i < kProbedWords; ++i) pointers += LooksLikePointer(WordOf(bytes, i)) ? 1 : 0;
  if (pointers < kLeastProbedPointers) return;
  // While no walk comes of it, only some runs of pages are read.
  if (++lists_since_use_ > kLists && lists_since_use_ % kLists >= kTuning.pages_read_for_pointers) return;
  lists_.resize(kLists);
  lines_.resize(kLines);
  const auto number = static_cast<uint16_t>(Index(key.page) % kLists);
  List& list = lists_[number];
  list.key = key;
  list.targets.clear();
  int32_t last = 0;
  for (size_t i = 0; i < kWords; ++i) {
    const uint64_t word = WordOf(bytes, i);
    // A distance that does not fit leads to the wrong page, which at worst wastes a prefetch.
    const auto target = static_cast<int32_t>(word / kPageSize - Index(key.page));
    if (!LooksLikePointer(word) || target == 0 || target == last) continue;
    const auto index = static_cast<uint16_t>(list.targets.size());
    if (index % kIndexEvery == 0) lines_[TagOf(word) % kLines] = {TagOf(word), number, index};
    list.targets.push_back(last = target);
  }
}

template <typename Visit>
void PointerArrays::Follow(Place from, int direction, size_t most, Visit visit) const {
  for (bool entering = false;; entering = true) {
    const List& list = lists_[Index(from.key.page) % kLists];
    const auto size = static_cast<int>(list.targets.size());
    if (list.key != from.key || size == 0) return;
    if (entering) from.index = direction > 0 ? -1 : size;
    while ((from.index += direction) >= 0 && from.index < size) {
      if (most-- == 0 ||
          !visit(from, from.key.page + PageCount(list.targets[static_cast<size_t>(from.index)])))
        return;
    }
    from.key.page = from.key.page + PageCount(direction);
  }
}

size_t PointerArrays::OnMiss(const PageMiss& miss, const IsRemote& remote, std::span<PageNumber> out) {
  const uint64_t address = AddressOf(miss.key.page);
  const uint64_t end = std::max(lowest_ + span_, address + kPageSize);
  lowest_ = span_ == 0 ? address : std::min(lowest_, address);
  span_ = end - lowest_;
  if (lists_.empty()) return 0;
  ++misses_;
  for (Walk& walk : walks_) {
    if (walk.expiry < misses_ || walk.at.key.space != miss.key.space || !Continue(walk, miss, remote))
      continue;
    size_t count = 0;
    Follow(walk.at, walk.direction, std::min(walk.window, out.size()), [&](Place, PageNumber page) {
      out[count++] = page;
      return true;
    });
    if (count > 0) lists_since_use_ = 0;
    return count;
  }
  if (!miss.late) StartWalk(miss);
  return 0;
}

bool PointerArrays::Continue(Walk& walk, const PageMiss& miss, const IsRemote& remote) {
  for (const int direction : {1, -1}) {
    if (direction == -walk.direction) continue;
    std::optional<Place> found;
    size_t passed = 0;
    Follow(walk.at, direction, walk.window + kReach, [&](Place place, PageNumber page) {
      if (page == miss.key.page) found = place;
      passed += found ? 0 : 1;
      return !found;
    });
    if (!found) continue;
    // A program that has passed remote pages by does not follow every pointer.
    size_t unused = 0;
    Follow(walk.at, direction, passed, [&](Place, PageNumber page) {
      unused += remote(page) ? 1 : 0;
      return true;
    });
    if (unused > passed / 8) continue;
    walk.at = *found;
    walk.direction = direction;
    if (!miss.late && ++walk.steps >= kTuning.misses_to_confirm_a_walk)
      walk.window = std::min(std::max(2 * walk.window, kReach), longest_window_);
    walk.expiry = misses_ + kMissesToGoOn + walk.window;
    return true;
  }
  return false;
}

void PointerArrays::StartWalk(const PageMiss& miss) {
  const uint32_t tag = TagOf(AddressOf(miss.key.page) + miss.offset);
  const Line line = lines_[tag % kLines];
  if (line.tag != tag || lists_[line.list].key.space != miss.key.space) return;
  *std::ranges::min_element(walks_, {}, &Walk::expiry) = {.at = {lists_[line.list].key, line.index},
                                                          .expiry = misses_ + kMissesToGoOn};
}

}  // namespace farheap
