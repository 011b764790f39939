#include "filesystem/volume/page_map.h"

#include <algorithm>
#include <utility>

namespace farheap::fs {

FilePage PageMap::At(uint64_t number) const {
  const auto chunk = chunks_.find(number / kChunkPages);
  return chunk == chunks_.end() ? FilePage() : chunk->second[number % kChunkPages];
}

FilePage PageMap::Exchange(uint64_t number, FilePage page) {
  const FilePage old = std::exchange(chunks_[number / kChunkPages][number % kChunkPages], page);
  used_ += page.used();
  used_ -= old.used();
  return old;
}

void PageMap::Erase(Range<uint64_t> numbers, const std::function<void(FilePage)>& dropped) {
  auto chunk = chunks_.lower_bound(numbers.begin / kChunkPages);
  while (chunk != chunks_.end() && chunk->first * kChunkPages < numbers.end) {
    uint64_t number = chunk->first * kChunkPages;
    for (FilePage& page : chunk->second) {
      if (!numbers.Contains(number++) || page.hole()) continue;
      used_ -= page.used();
      dropped(std::exchange(page, FilePage()));
    }
    chunk = chunk->second == Chunk() ? chunks_.erase(chunk) : std::next(chunk);
  }
}

std::optional<uint64_t> PageMap::NextData(uint64_t number) const {
  for (auto chunk = chunks_.lower_bound(number / kChunkPages); chunk != chunks_.end(); ++chunk) {
    const uint64_t first = chunk->first * kChunkPages;
    for (uint64_t at = std::max(first, number); at < first + kChunkPages; ++at) {
      if (!chunk->second[at - first].zeros()) return at;
    }
  }
  return std::nullopt;
}

uint64_t PageMap::NextZeros(uint64_t number) const {
  auto chunk = chunks_.find(number / kChunkPages);
  while (chunk != chunks_.end() && chunk->first == number / kChunkPages &&
         !chunk->second[number % kChunkPages].zeros()) {
    if (++number % kChunkPages == 0) ++chunk;
  }
  return number;
}

uint64_t PageMap::CountUsed(Range<uint64_t> numbers) const {
  uint64_t count = 0;
  for (auto chunk = chunks_.lower_bound(numbers.begin / kChunkPages);
       chunk != chunks_.end() && chunk->first * kChunkPages < numbers.end; ++chunk) {
    uint64_t number = chunk->first * kChunkPages;
    for (const FilePage page : chunk->second) count += numbers.Contains(number++) && page.used();
  }
  return count;
}

}  // namespace farheap::fs
