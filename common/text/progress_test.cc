#include "common/text/progress.h"

#include <fcntl.h>

#include <array>
#include <cstdlib>

#include "common/base/page.h"
#include "common/os/fd.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using std::chrono::seconds;

// What a step shows at its start and, a quarter done, ten seconds later, with stderr going to `sink`.
std::string Shown(const Fd& sink, const Fd& source) {
  const Fd saved(dup(STDERR_FILENO));
  dup2(sink.get(), STDERR_FILENO);
  {
    Progress progress("pinning", Progress::Unit::kBytes, Time());
    progress.Update(0, 4 * kGiB, Time());
    progress.Update(kGiB, 4 * kGiB, Time() + seconds(10));
    progress.Update(2 * kGiB, 4 * kGiB, Time() + seconds(10));
  }
  dup2(saved.get(), STDERR_FILENO);
  std::string shown;
  std::array<char, 256> buffer{};
  for (ssize_t got = write(sink.get(), "$", 1); got > 0 && !shown.ends_with('$');) {
    got = read(source.get(), buffer.data(), buffer.size());
    if (got > 0) shown.append(buffer.data(), static_cast<size_t>(got));
  }
  return shown;
}

TEST_CASE("Without a terminal, progress is a plain line now and then") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(Shown(Fd(ends[1]), Fd(ends[0])) == "farheap: pinning: 1 GiB of 4 GiB (25%), about 30 s left\n$");
}

TEST_CASE("On a terminal, progress is a bar that is erased at the end") {
  setenv("TERM", "xterm", 1);
  const Fd screen(posix_openpt(O_RDWR | O_NOCTTY));
  REQUIRE(unlockpt(screen.get()) == 0);
  CHECK_THAT(
      Shown(Fd(open(ptsname(screen.get()), O_RDWR | O_NOCTTY)), screen),
      ContainsSubstring("pinning [#####...............] 1 GiB") && Catch::Matchers::EndsWith("\r\x1b[K$"));
}

}  // namespace
}  // namespace farheap
