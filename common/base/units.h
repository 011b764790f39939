#pragma once

// Pages are counted and numbered by types of their own, so that neither can be mistaken for the other or for
// bytes.

#include <compare>
#include <concepts>

#include "common/base/page.h"
#include "common/base/range.h"

namespace farheap {

class PageCount {
 public:
  constexpr PageCount() = default;
  // A literal converts by itself. A size or an index has to say that it counts pages.
  template <std::integral T>
  constexpr explicit(!std::same_as<T, int>) PageCount(T pages) : pages_(static_cast<uint64_t>(pages)) {}

  constexpr uint64_t value() const { return pages_; }
  constexpr uint64_t bytes() const { return pages_ * kPageSize; }
  // Stops at zero.
  constexpr PageCount Less(PageCount other) const { return *this - std::min(*this, other); }

  friend constexpr PageCount operator+(PageCount a, PageCount b) { return PageCount(a.pages_ + b.pages_); }
  friend constexpr PageCount operator-(PageCount a, PageCount b) { return PageCount(a.pages_ - b.pages_); }
  friend constexpr PageCount operator*(PageCount a, uint64_t factor) { return PageCount(a.pages_ * factor); }
  friend constexpr PageCount operator/(PageCount a, uint64_t divisor) {
    return PageCount(a.pages_ / divisor);
  }
  constexpr PageCount& operator+=(PageCount other) { return *this = *this + other; }
  constexpr PageCount& operator-=(PageCount other) { return *this = *this - other; }
  friend constexpr auto operator<=>(PageCount, PageCount) = default;

 private:
  uint64_t pages_ = 0;
};

// A virtual address divided by the page size.
enum class PageNumber : uint64_t {};

constexpr uint64_t Index(PageNumber page) { return static_cast<uint64_t>(page); }
constexpr uint64_t AddressOf(PageNumber page) { return Index(page) << kPageShift; }
constexpr PageNumber PageAt(uint64_t address) { return PageNumber{address >> kPageShift}; }
constexpr PageNumber operator+(PageNumber page, PageCount count) {
  return PageNumber{Index(page) + count.value()};
}
constexpr PageNumber operator-(PageNumber page, PageCount count) {
  return PageNumber{Index(page) - count.value()};
}
constexpr PageCount operator-(PageNumber a, PageNumber b) { return PageCount(Index(a) - Index(b)); }
constexpr PageNumber& operator++(PageNumber& page) { return page = page + 1; }

using PageRange = Range<PageNumber>;
// With five levels of page tables, a process has 56 bits of address.
inline constexpr int kPageNumberBits = 44;
inline constexpr PageRange kAllPages = {PageNumber{0}, PageNumber{uint64_t{1} << kPageNumberBits}};

constexpr PageRange OnePage(PageNumber page) { return {page, page + 1}; }
// Those that hold any of the bytes.
constexpr PageRange PagesOf(ByteRange bytes) {
  return {PageAt(bytes.begin), PageAt(RoundUpToPage(bytes.end))};
}

}  // namespace farheap
