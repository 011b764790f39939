#include "cli/bench/pattern.h"

#include <cmath>
#include <string>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/text/text.h"

namespace farheap::bench {
namespace {

constexpr size_t kWords = kPageSize / sizeof(uint64_t);

}  // namespace

size_t Pattern::PageAt(uint64_t access, size_t pages) const {
  if (order == Order::kStride) return access * stride % pages;
  if (order == Order::kRandom) return Mix(access) % pages;
  // A rank has a probability near 1 / rank, and an odd multiplier scatters the ranks over the pages.
  const double uniform = static_cast<double>(Mix(access) >> 11) * 0x1p-53;
  const size_t rank = static_cast<size_t>(std::pow(static_cast<double>(pages + 1), uniform)) - 1;
  return rank * 2654435761U % pages;
}

uint64_t Pattern::Accesses(size_t pages) const {
  if (order == Order::kRandom) return pages;
  return pages * (order == Order::kZipf ? 8 : 4);
}

Result<Pattern> FindPattern(std::string_view name) {
  std::string known;
  for (const Pattern& pattern : kPatterns) {
    if (pattern.name == name) return pattern;
    known += (known.empty() ? "" : ", ") + std::string(pattern.name);
  }
  return Error{Format("unknown pattern {}; choose one of {}", Quoted(name), known)};
}

// A page's last word is always Mix(first word + page number), and a write adds one to the first word.
CheckedPages::CheckedPages(std::span<std::byte> memory)
    : words_(reinterpret_cast<uint64_t*>(memory.data())), pages_(memory.size() / kPageSize) {
  for (size_t page = 0; page < pages_; ++page) {
    uint64_t* words = words_ + page * kWords;
    for (size_t i = 0; i < kWords - 1; ++i) words[i] = Mix(page * kWords + i);
    words[kWords - 1] = Mix(words[0] + page);
  }
}

Status CheckedPages::Visit(size_t page, bool write) {
  volatile uint64_t* words = words_ + page * kWords;
  // An atomic addition faults once, as a write; a load and a store would fault twice.
  const uint64_t first = write ? __atomic_fetch_add(words, 1, __ATOMIC_RELAXED) : words[0];
  if (words[kWords - 1] != Mix(first + page)) return Error{Format("read wrong bytes in page {}", page)};
  if (write) {
    words[kWords - 1] = Mix(first + 1 + page);
    ++writes_;
  }
  return {};
}

Result<double> CheckedPages::Run(const Pattern& pattern, uint64_t from, uint64_t to) {
  const Time start = Clock::now();
  for (uint64_t access = from; access < to; ++access) {
    const Status visited = Visit(pattern.PageAt(access, pages_), pattern.writes);
    if (!visited) return visited.error();
  }
  const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
  return elapsed.count() / static_cast<double>(to - from);
}

Status CheckedPages::CheckNoWriteWasLost() const {
  if (writes_ == 0) return {};
  uint64_t found = 0;
  for (size_t page = 0; page < pages_; ++page) found += words_[page * kWords] - Mix(page * kWords);
  if (found != writes_) return Error{"writes were lost"};
  return {};
}

Result<double> Measure(const Pattern& pattern, std::span<std::byte> memory) {
  CheckedPages pages(memory);
  const uint64_t count = pattern.Accesses(pages.size());
  if (Result<double> warm_up = pages.Run(pattern, 0, count); !warm_up) return warm_up;
  Result<double> microseconds = pages.Run(pattern, count, 2 * count);
  if (!microseconds) return microseconds;
  if (const Status kept = pages.CheckNoWriteWasLost(); !kept) return kept.error();
  return microseconds;
}

}  // namespace farheap::bench
