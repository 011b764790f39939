#include "pager/core/state/page_table.h"

#include <algorithm>

namespace farheap {

Page* PageTable::Find(PageNumber number) {
  const auto region = regions_.find(number / kRegionPages);
  if (region == regions_.end()) return nullptr;
  Leaf* leaf = region->second[number % kRegionPages / kLeafPages].get();
  return leaf != nullptr ? &leaf->pages[number % kLeafPages] : nullptr;
}

PageTable::Leaf& PageTable::LeafOf(PageNumber number) {
  std::unique_ptr<Leaf>& leaf = regions_[number / kRegionPages][number % kRegionPages / kLeafPages];
  if (!leaf) leaf = std::make_unique<Leaf>();
  return *leaf;
}

void PageTable::Prune(Range range) {
  const auto untouched = [](const Page& page) { return page.state == PageState::kUntouched; };
  auto it = regions_.lower_bound(range.begin / kRegionPages);
  while (it != regions_.end() && it->first * kRegionPages < range.end) {
    Region& region = it->second;
    for (size_t i = 0; i < kRegionLeaves; ++i) {
      const PageNumber first = it->first * kRegionPages + i * kLeafPages;
      if (!region[i] || first >= range.end || first + kLeafPages <= range.begin) continue;
      region[i]->touches = 0;
      if (std::all_of(region[i]->pages.begin(), region[i]->pages.end(), untouched)) region[i].reset();
    }
    const bool empty = std::all_of(region.begin(), region.end(), [](const auto& leaf) { return !leaf; });
    it = empty ? regions_.erase(it) : std::next(it);
  }
}

}  // namespace farheap
