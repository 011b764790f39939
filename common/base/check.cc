#include "common/base/check.h"

#include <cstdlib>

#include "common/base/format.h"
#include "common/base/log.h"

namespace farheap {
namespace {

CheckHandler check_handler = Log;

}  // namespace

void SetCheckHandler(CheckHandler handler) { check_handler = handler; }

void FailCheck(std::string_view claim, const char* file, int line) {
  check_handler(
      Format("internal error at {}:{}: it is not true that {}; please report this", file, line, claim));
  std::abort();
}

}  // namespace farheap
