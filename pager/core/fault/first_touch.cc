#include "pager/core/fault/first_touch.h"

namespace farheap {
namespace {

// How many pages above `number`, or below it, are touched (or untouched) without a break.
PageCount Stretch(PageTable& pages, PageNumber number, bool up, bool touched, PageCount most) {
  PageCount count;
  for (; count < most; count += 1) {
    number = up ? number + 1 : number - 1;
    if ((pages.StateOf(number) != PageState::kUntouched) != touched) break;
  }
  return count;
}

}  // namespace

PageRange FirstTouchRun(PageTable& pages, PageNumber number, PageCount most, bool plenty) {
  const size_t nearby = plenty ? pages.TouchesNear(number)++ : 0;
  const PageCount scattered = std::min(PageCount(nearby * nearby / 2), most);
  const PageCount below = std::max(Stretch(pages, number, false, true, most), scattered);
  const PageCount above = std::max(Stretch(pages, number, true, true, most), scattered);
  const PageCount up = Stretch(pages, number, true, false, below.Less(1));
  const PageCount down =
      Stretch(pages, number, false, false, std::min(above.Less(up + 1), number - PageNumber{}));
  return {number - down, number + up + 1};
}

}  // namespace farheap
