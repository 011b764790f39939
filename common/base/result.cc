#include "common/base/result.h"

#include <sys/resource.h>

#include <cctype>
#include <cstring>

namespace farheap {
namespace {

std::string LimitToRaise(int code) {
  struct Limit {
    int code;
    int resource;
    const char* name;
    rlim_t unit;
  };
  for (const Limit& limit :
       {Limit{EMFILE, RLIMIT_NOFILE, "ulimit -n", 1}, Limit{ENOMEM, RLIMIT_AS, "ulimit -v", 1024},
        Limit{ENOMEM, RLIMIT_DATA, "ulimit -d", 1024}}) {
    rlimit value{};
    if (limit.code == code && getrlimit(limit.resource, &value) == 0 && value.rlim_cur != RLIM_INFINITY)
      return std::string("raise '") + limit.name + "', which is " +
             std::to_string(value.rlim_cur / limit.unit);
  }
  return {};
}

}  // namespace

Error SystemError(std::string_view step, int code, std::string_view cure) {
  const char* known = strerrordesc_np(code);
  std::string reason = known != nullptr ? known : "error " + std::to_string(code);
  reason[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(reason[0])));
  std::string message = std::string(step) + ": " + reason;
  const std::string limit = LimitToRaise(code);
  if (!limit.empty()) cure = limit;
  if (!cure.empty()) message.append("; ").append(cure);
  return {message, code};
}

}  // namespace farheap
