#include "pager/linux/userfault/waker.h"

#include <sched.h>
#include <sys/prctl.h>

#include <utility>

#include "common/arch/instructions.h"
#include "common/arch/raw_syscall.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

using std::chrono::microseconds;

// Longer than one turn of the thread's loop, and shorter than most work that displaces it.
constexpr Duration kStillRunning = microseconds(3);
constexpr Duration kSpin = microseconds(500);
constexpr int kSpinsInATurn = 32;
// A limit on address space binds the pager too.
constexpr size_t kStackBytes = 128 * kKiB;

bool RunOnlyWhenIdle(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  const sched_param priority{};
  return sched_setaffinity(0, sizeof cores, &cores) == 0 && sched_setscheduler(0, SCHED_IDLE, &priority) == 0;
}

}  // namespace

Waker::Waker(int core) : core_(core) {
  const auto run = [](void* waker) -> void* {
    static_cast<Waker*>(waker)->Run();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  if (pthread_t thread{}; pthread_create(&thread, &attributes, run, this) == 0) thread_ = thread;
  pthread_attr_destroy(&attributes);
}

Waker::~Waker() {
  Quit();
  if (thread_) pthread_join(*thread_, nullptr);
}

void Waker::Stop(const cpu_set_t& cores) {
  if (thread_) pthread_setaffinity_np(*thread_, sizeof cores, &cores);
  // Leaving SCHED_IDLE takes a privilege, so this may fail.
  if (const sched_param priority{}; thread_) pthread_setschedparam(*thread_, SCHED_OTHER, &priority);
  Quit();
}

void Waker::Quit() {
  Settle();
  quit_ = true;
  asleep_ = false;
  asleep_.notify_one();
}

bool Waker::Ready(Time now) {
  if (now - running_at_.load(std::memory_order_relaxed) < kStillRunning)
    return confirmed_.load(std::memory_order_acquire) == requested_.load(std::memory_order_relaxed);
  if (asleep_ && asleep_.exchange(false)) asleep_.notify_one();
  return false;
}

void Waker::Wake(int userfault, PageRange pages, Time now) {
  Settle();
  userfault_.store(userfault, std::memory_order_relaxed);
  address_.store(AddressOf(pages.begin), std::memory_order_relaxed);
  bytes_.store(pages.size().bytes(), std::memory_order_relaxed);
  requested_.store(requested_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  requested_at_ = now;
}

// The woken thread usually displaces the waker before that can confirm, so most repeated wakes find nobody
// waiting.
void Waker::Settle(Time time) {
  if (requested_at_ >= time) return;
  requested_at_ = Time::max();
  if (confirmed_.load(std::memory_order_acquire) != requested_) WakeRequested();
}

// The descriptor may have been closed or reused by now. Only a userfaultfd accepts this request.
void Waker::WakeRequested() const {
  uffdio_range range{address_.load(std::memory_order_relaxed), bytes_.load(std::memory_order_relaxed)};
  RawSyscall(SYS_ioctl, userfault_.load(std::memory_order_relaxed), UFFDIO_WAKE, &range);
}

void Waker::Run() {
  prctl(PR_SET_NAME, "farheap-waker");
  int core = -1;
  uint32_t done = 0;
  for (Time worked_at = Clock::now(); !quit_;) {
    if (const int wanted = core_; std::exchange(core, wanted) != wanted && !RunOnlyWhenIdle(core)) return;
    const Time now = Clock::now();
    running_at_.store(now, std::memory_order_relaxed);
    for (int i = 0; i < kSpinsInATurn && requested_.load(std::memory_order_relaxed) == done; ++i) CpuRelax();
    if (const uint32_t requested = requested_.load(std::memory_order_acquire); requested != done) {
      WakeRequested();
      wakes_.store(wakes_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      confirmed_.store(done = requested, std::memory_order_release);
      worked_at = Clock::now();
    } else if (now - worked_at < kSpin) {
      // Even an idle thread gets a time slice now and then, which the program should have.
      sched_yield();
    } else {
      asleep_ = true;
      if (!quit_) asleep_.wait(true);
      worked_at = Clock::now();
    }
  }
}

}  // namespace farheap
