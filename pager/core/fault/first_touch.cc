#include "pager/core/fault/first_touch.h"

namespace farheap {
namespace {

// How many pages after `number`, in the direction of `step`, are touched (or untouched) without a break.
size_t Stretch(PageTable& pages, PageNumber number, int64_t step, bool touched, size_t most) {
  size_t count = 0;
  while (count < most) {
    number += static_cast<PageNumber>(step);
    if ((pages.StateOf(number) != PageState::kUntouched) != touched) break;
    ++count;
  }
  return count;
}

}  // namespace

PageRange FirstTouchRun(PageTable& pages, PageNumber number, size_t most, bool plenty) {
  const size_t nearby = plenty ? pages.TouchesNear(number)++ : 0;
  const size_t scattered = std::min(nearby * nearby / 2, most);
  const size_t below = std::max(Stretch(pages, number, -1, true, most), scattered);
  const size_t above = std::max(Stretch(pages, number, 1, true, most), scattered);
  const size_t up = Stretch(pages, number, 1, false, below > 0 ? below - 1 : 0);
  const size_t down = Stretch(pages, number, -1, false, above > up ? above - up - 1 : 0);
  return {number - down, number + up + 1};
}

}  // namespace farheap
