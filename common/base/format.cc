#define FMT_HEADER_ONLY

#include "common/base/format.h"

#include <fmt/format.h>

namespace farheap {

std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace farheap
