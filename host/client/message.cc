#include "host/client/message.h"

#include <algorithm>

#include "common/base/format.h"
#include "common/text/text.h"

namespace farheap {

Status CheckPoolName(std::string_view name) {
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  if (!name.empty() && name.size() <= kLongestPoolName && std::ranges::all_of(name, plain)) return {};
  return Error{Format("{} is not a pool's name; use 1 to {} letters, digits, '-', '_' and '.'", Quoted(name),
                      kLongestPoolName),
               EINVAL};
}

}  // namespace farheap
