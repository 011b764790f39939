#include "pager/linux/hazards/swap.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "common/os/cgroup.h"
#include "common/os/read_file.h"

namespace farheap {

bool MovesSwappedPagesWrongly(const std::string& release) {
  std::array<unsigned, 3> number{};
  std::sscanf(release.c_str(), "%u.%u.%u", number.data(), &number[1], &number[2]);  // NOLINT(cert-err34-c)
  using Release = decltype(number);
  return number < Release{6, 12, 43} || (number >= Release{6, 13, 0} && number < Release{6, 17, 0});
}

bool RunningKernelMovesSwappedPagesWrongly() {
  static const bool answer = [] {
    utsname names{};
    uname(&names);
    return MovesSwappedPagesWrongly(names.release);
  }();
  return answer;
}

bool MayHaveSwappedPages(const std::string& root, const std::string& pid) {
  // The first line is a heading.
  if (ReadTrimmed(root + "/proc/swaps").find('\n') == std::string::npos) return false;
  return std::ranges::none_of(MemoryCgroup::OfProcess(root, pid), &MemoryCgroup::KeptOutOfSwap);
}

}  // namespace farheap
