#include "cli/bench/arguments.h"

#include <bit>
#include <cstdio>

#include "common/base/log.h"
#include "common/base/page.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap::bench {

Result<Workload> ParseWorkload(std::string_view pattern, std::string_view size) {
  const Result<Pattern> found = FindPattern(pattern);
  if (!found) return found.error();
  const Result<size_t> bytes = ParseArraySize(size);
  if (!bytes) return bytes.error();
  return Workload{*found, *bytes};
}

Result<size_t> ParseArraySize(std::string_view text) {
  const Result<uint64_t> bytes = ParseSize(text);
  if (!bytes) return bytes.error();
  if (!std::has_single_bit(*bytes) || *bytes < 16 * kMiB || *bytes > 64 * kGiB) {
    return Error{Quoted(text) + " does not suit the patterns; give a power of two from 16M to 64G"};
  }
  return *bytes;
}

int Report(const Result<double>& microseconds) {
  if (microseconds) return std::printf("%.4f\n", *microseconds) < 0 ? 1 : 0;
  Log(microseconds.error().message);
  return 1;
}

}  // namespace farheap::bench
