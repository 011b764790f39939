#include "common/os/worker_threads.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>

#include "common/base/clock.h"
#include "common/os/cgroup.h"
#include "common/os/worker.h"

namespace farheap {
namespace {

// Waking a thread costs the caller about as much as four pages, and the thread starts late.
constexpr size_t kPagesWorthWaking = 32;
// The next step of the same batch comes within this time.
constexpr Duration kSpin = std::chrono::microseconds(50);

}  // namespace

size_t WorkerThreads::CountForThisHost(const std::string& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  auto cores = static_cast<size_t>(CPU_COUNT(&allowed));
  for (const MemoryCgroup& group : MemoryCgroup::OfProcess(root))
    cores = std::min(cores, group.Cores().value_or(cores));
  // Even a second core pays, since a program that waits for a long run leaves its own idle.
  return cores < 2 ? 1 : std::max<size_t>(cores / 2, 2);
}

WorkerThreads::~WorkerThreads() {
  quit_ = true;
  for (Part& part : parts_) {
    part.asleep = false;
    part.asleep.notify_one();
  }
  for (std::thread& thread : threads_) thread.join();
}

void WorkerThreads::Share(size_t items, size_t pages, const Work& work) {
  const size_t worth_waking = std::min({count(), items, pages / kPagesWorthWaking});
  StartThreads(worth_waking);
  const size_t workers = std::min({count(), items, threads_.size() + 1});
  if (workers == 1 || (!spins_ && worth_waking < 2)) {
    for (size_t item = 0; item < items; ++item) work(item, 0);
  } else {
    work_ = &work;
    unfinished_ = items;
    for (size_t i = 0; i < workers; ++i) {
      parts_[i].left = {static_cast<uint32_t>(i * items / workers),
                        static_cast<uint32_t>((i + 1) * items / workers)};
    }
    for (size_t i = 1; i < worth_waking; ++i) {
      if (parts_[i].asleep.exchange(false)) parts_[i].asleep.notify_one();
    }
    TakeItems(0);
    while (unfinished_ > 0) sched_yield();
  }
}

void WorkerThreads::StartThreads(size_t workers) {
  while (threads_.size() + 1 < std::min(workers, count_)) {
    Result<std::thread> thread = StartThread([this, worker = threads_.size() + 1] { Help(worker); });
    // At a limit on threads, fewer will do.
    if (!thread) count_ = threads_.size() + 1;
    if (thread) threads_.push_back(std::move(*thread));
  }
}

bool WorkerThreads::TakeItems(size_t worker) {
  bool took = false;
  for (size_t step = 0; step < kMost; ++step) {
    std::atomic<Part::Items>& part = parts_[(worker + step) % kMost].left;
    for (Part::Items left = part; left.begin < left.end; left = part) {
      Part::Items rest = left;
      const size_t item = step == 0 ? rest.begin++ : --rest.end;
      if (!part.compare_exchange_strong(left, rest)) continue;
      (*work_)(item, worker);
      --unfinished_;
      took = true;
    }
  }
  return took;
}

void WorkerThreads::Help(size_t worker) {
  prctl(PR_SET_NAME, "farheap-worker");
  std::atomic<bool>& asleep = parts_[worker].asleep;
  for (Time worked_at = Clock::now(); !quit_;) {
    if (TakeItems(worker)) {
      worked_at = Clock::now();
    } else if (spins_ && Clock::now() - worked_at < kSpin) {
      sched_yield();
    } else {
      asleep = true;
      if (!quit_ && !TakeItems(worker)) asleep.wait(true);
      asleep = false;
      worked_at = Clock::now();
    }
  }
}

}  // namespace farheap
