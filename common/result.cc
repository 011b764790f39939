#include "common/result.h"

#include <cctype>
#include <cstring>

namespace farheap {

Error SystemError(std::string_view step, int code, std::string_view cure) {
  const char* known = strerrordesc_np(code);
  std::string reason = known != nullptr ? known : "error " + std::to_string(code);
  reason[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(reason[0])));
  std::string message = std::string(step) + ": " + reason;
  if (!cure.empty()) message.append("; ").append(cure);
  return {message, code};
}

}  // namespace farheap
