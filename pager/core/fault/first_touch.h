#pragma once

#include "pager/core/state/page_table.h"

namespace farheap {

// The run of untouched pages, at most `most`, to fill with zeros for a first touch of `number`. It is no
// longer than what the program has used next to it, so sparse memory stays sparse. With `plenty` of room,
// scattered touches close together count as well.
PageRange FirstTouchRun(PageTable& pages, PageNumber number, PageCount most, bool plenty);

}  // namespace farheap
