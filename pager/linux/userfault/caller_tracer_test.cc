#include "pager/linux/userfault/caller_tracer.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <set>
#include <thread>

#include "common/os/fd.h"
#include "pager/linux/userfault/userfault.h"
#include "tests/catch.h"

namespace farheap {
namespace {

constexpr size_t kCallers = 6;
constexpr int kUserfaultNumber = 100;

// Each caller discards its own page for ever. They share one core with a thread that only computes, so a
// caller that is woken has to wait.
[[noreturn]] void RunCallers(int ready) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  cpu_set_t one_core{};
  CPU_SET(sched_getcpu(), &one_core);
  sched_setaffinity(0, sizeof one_core, &one_core);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, kCallers * kPageSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_EVENT_REMOVE};
  uffdio_register range{.range = {reinterpret_cast<uint64_t>(pages), kCallers * kPageSize},
                        .mode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP};
  dup2(static_cast<int>(syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY)), kUserfaultNumber);
  if (ioctl(kUserfaultNumber, UFFDIO_API, &api) != 0 || ioctl(kUserfaultNumber, UFFDIO_REGISTER, &range) != 0)
    _exit(1);
  for (size_t i = 0; i < kCallers; ++i) {
    std::thread([page = pages + i * kPageSize] {
      for (;;) madvise(page, kPageSize, MADV_DONTNEED);
    }).detach();
  }
  if (write(ready, "", 1) != 1) _exit(1);
  for (std::atomic<uint64_t> rounds;;) ++rounds;
}

TEST_CASE("The caller of each event is held, though reading one event wakes the callers of the others") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const pid_t pid = fork();
  REQUIRE(pid >= 0);
  if (pid == 0) RunCallers(ends[1]);
  close(ends[1]);
  char byte = 0;
  REQUIRE(read(Fd(ends[0]).get(), &byte, 1) == 1);
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const Fd userfault(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), kUserfaultNumber, 0)));
  REQUIRE(userfault);

  CallerTracer tracer(userfault.get(), [pid] { return pid; });
  const auto read_event = [&] {
    uffd_msg message{};
    REQUIRE(read(userfault.get(), &message, sizeof message) == sizeof message);
    tracer.OnEventsRead(1);
    return PageAt(message.arg.remove.start);
  };
  for (int round = 0; round < 100; ++round) {
    // As in the pager, nobody is held for the first event of a batch.
    while (!Userfault::Readable(userfault.get())) usleep(100);
    read_event();
    for (std::set<PageNumber> held, seen; seen.size() < kCallers;) {
      const std::optional<std::vector<HeldCall>> calls = tracer.Hold(true);
      if (!calls) continue;
      for (const HeldCall& call : *calls) held.insert(call.pages.begin);
      const PageNumber page = read_event();
      REQUIRE(held.contains(page));
      REQUIRE(seen.insert(page).second);
    }
    while (!tracer.Release()) usleep(100);
  }
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
}

}  // namespace
}  // namespace farheap
