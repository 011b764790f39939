#include "cli/commands/command.h"

#include <cstdio>

#include "common/base/log.h"

namespace farheap {

int Fail(const Error& error, int exit_status) {
  Log(error.message);
  return exit_status;
}

int Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return 0;
  return Fail(SystemError("cannot write to stdout"));
}

}  // namespace farheap
