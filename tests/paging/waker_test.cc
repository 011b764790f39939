#include <thread>

#include "common/os/mapping.h"
#include "common/os/proc_files.h"
#include "pager/linux/kernel_support.h"
#include "pager/linux/userfault/userfault.h"
#include "tests/catch.h"

namespace farheap {
namespace {

constexpr size_t kPages = 2048;

void Skip(const std::string& reason) {
  std::printf("%s\n", reason.c_str());
  std::exit(77);
}

Fd Userfaultfd() {
  Result<Fd> fd = OpenUserfault();
  if (!fd) Skip(fd.error().message);
  return std::move(*fd);
}

void RunOn(int core) {
  cpu_set_t one{};
  CPU_SET(core, &one);
  sched_setaffinity(0, sizeof one, &one);
}

// A thread reads one byte of each page, and the test's own thread serves its faults.
struct Faults {
  explicit Faults(const cpu_set_t& cores = {}) : wakers(cores) {
    REQUIRE(userfault.Enable(UFFD_FEATURE_THREAD_ID) == 0);
    REQUIRE(userfault.Register({first, first + PageCount(kPages)}) == 0);
    userfault.NoteAgent(ProcessView(getpid()));
  }

  void ReadPages(size_t pages) {
    for (size_t page = 0; page < pages; ++page) wrong += memory.data()[page * kPageSize] != contents[0];
    done = true;
  }

  std::optional<PageRange> Next() {
    MemoryEvent event;
    return *userfault.Read({&event, 1}) == 1 ? std::optional(event.pages) : std::nullopt;
  }

  void Serve() {
    while (!done) {
      if (const std::optional<PageRange> pages = Next()) {
        std::this_thread::yield();
        Copy copy{*pages, contents.data()};
        userfault.Fill(copy);
      }
      wakers.Run(Clock::now(), true);
    }
  }

  Mapping memory = std::move(*Mapping::Anonymous(kPages * kPageSize));
  const PageNumber first = PageAt(reinterpret_cast<uintptr_t>(memory.data()));
  const std::vector<std::byte> contents{kPageSize, std::byte{42}};
  Poller poller = std::move(*Poller::Create());
  Wakers wakers;
  std::vector<Userfault*> watched;
  Userfault userfault{Userfaultfd(), {poller, wakers, watched}, {}};
  std::atomic<bool> done = false;
  size_t wrong = 0;
};

// Serves a thread that faults on another core, and returns how many of its wakes came from a waker.
uint64_t WakesOnAnotherCore(bool busy_neighbour) {
  const cpu_set_t usable = Wakers::UsableCores();
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &usable)) cores.push_back(core);
  }
  if (cores.empty()) Skip("wakers need two cores");
  Faults faults(usable);
  int policy = -1;
  {
    std::atomic<bool> neighbour_runs = false;
    const std::jthread neighbour([&] {
      RunOn(cores[0]);
      neighbour_runs = true;
      while (busy_neighbour && !faults.done) {
      }
    });
    while (!neighbour_runs) std::this_thread::yield();
    const std::jthread reader([&] {
      RunOn(cores[0]);
      faults.ReadPages(kPages);
      policy = sched_getscheduler(0);
    });
    const std::jthread server([&] {
      RunOn(cores[1]);
      faults.Serve();
    });
  }
  CHECK(faults.wrong == 0);
  CHECK(policy == sched_getscheduler(0));
  return faults.wakers.wakes();
}

TEST_CASE("A thread that faults is woken from its own core") {
  // A waker runs only while other tests leave that core idle.
  uint64_t wakes = 0;
  for (int round = 0; round < 200 && wakes == 0; ++round) wakes = WakesOnAnotherCore(false);
  CHECK(wakes > 0);
}

TEST_CASE("Faults are served while a neighbour keeps the core busy") {
  // The waker still gets the core now and then. If faults waited for it, nearly every wake would be its own.
  CHECK(WakesOnAnotherCore(true) < kPages / 2);
}

TEST_CASE("A thread's number from another PID namespace gets no waker") {
  Wakers wakers(Wakers::UsableCores());
  const size_t threads = ListThreads(getpid()).size();
  // Here 1 names another process's thread.
  wakers.NoteFault(-1, {}, getpid(), 1);
  wakers.Run(Clock::now(), true);
  CHECK(ListThreads(getpid()).size() <= threads);
}

TEST_CASE("A wake is repeated if the waker never gets to it") {
  Faults faults;
  Waker waker(CPU_SETSIZE - 1);  // No such core, so its thread does nothing.
  std::thread reader([&] { faults.ReadPages(1); });
  while (!faults.Next()) {
  }
  Copy copy{.pages = OnePage(faults.first), .bytes = faults.contents.data(), .wake = false};
  faults.userfault.Fill(copy);
  const Time now = Clock::now();
  CHECK(!waker.Ready(now));
  waker.Wake(faults.userfault.fd(), copy.pages, now);
  waker.Settle(now + Waker::kPatience);
  reader.join();
  CHECK(faults.wrong == 0);
  CHECK(waker.wakes() == 0);
}

}  // namespace
}  // namespace farheap
