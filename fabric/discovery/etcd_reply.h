#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace farheap::fabric::etcd {

// What membership needs of any of etcd's JSON answers. What an answer lacks is zero or empty.
struct Reply {
  uint64_t revision = 0;
  uint64_t lease = 0;
  uint64_t time_to_live = 0;
  std::vector<std::string> values;
  std::string token;
};

Result<Reply> ParseReply(std::string_view json);
// The message of an answer that is an error.
std::string ParseError(std::string_view answer);

// etcd's JSON carries keys and values in base 64.
std::string ToBase64(std::string_view bytes);

}  // namespace farheap::fabric::etcd
