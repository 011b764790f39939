#include "pager/linux/userfault/wakers.h"

#include <algorithm>

#include "common/os/proc_files.h"
#include "common/os/worker_threads.h"
#include "pager/linux/filter_probe.h"

namespace farheap {
namespace {

// A fault does not name its core, and asking /proc takes about as long as serving one.
constexpr Duration kBetweenLookUps = std::chrono::milliseconds(1);
constexpr Duration kPlaceLasts = std::chrono::milliseconds(4);
// They count against the job's limit on processes.
constexpr size_t kMostWakers = 4;

}  // namespace

cpu_set_t Wakers::UsableCores() {
  cpu_set_t cores;
  const bool usable = sched_getaffinity(0, sizeof cores, &cores) == 0 &&
                      WorkerThreads::CountForThisHost() > 1 && !FindDeadlyCall({kWakerCalls});
  return usable ? cores : cpu_set_t{};
}

void Wakers::NoteFault(int userfault, PageNumber page, pid_t process, pid_t thread) {
  faults_[++fault_count_ % faults_.size()] = {userfault, page, thread};
  const Place& place = PlaceOf(thread);
  if (place.thread != thread || now_ - place.seen_at > kPlaceLasts) to_look_up_ = {process, thread};
}

Waker* Wakers::Find(int userfault, PageRange pages) {
  for (size_t age = 0; age < faults_.size() && spinning_; ++age) {
    const Fault& fault = faults_[(fault_count_ - age) % faults_.size()];
    if (fault.userfault != userfault || !pages.Contains(fault.page)) continue;
    const Place& place = PlaceOf(fault.thread);
    const bool ready =
        place.thread == fault.thread && place.waker != nullptr && place.waker->Ready(Clock::now());
    return ready ? place.waker : nullptr;
  }
  return nullptr;
}

void Wakers::Run(Time now, bool spinning) {
  now_ = now;
  spinning_ = spinning;
  for (const auto& waker : wakers_) waker->Settle(spinning ? now - Waker::kPatience : Time::max());
  if (!spinning || !to_look_up_ || now - looked_up_at_ < kBetweenLookUps || CPU_COUNT(&cores_) == 0) return;
  looked_up_at_ = now;
  // A fault names its thread as its own PID namespace does. If that is not ours, the thread is not found.
  const auto [process, thread] = *std::exchange(to_look_up_, std::nullopt);
  const std::optional<int> core = process != 0 ? ProcDirectory::Of(process, thread).Core() : std::nullopt;
  PlaceOf(thread) = {thread, core ? WakerOn(*core) : nullptr, now};
}

Waker* Wakers::WakerOn(int core) {
  if (!CPU_ISSET(core, &cores_)) return nullptr;
  auto found = std::ranges::find(wakers_, core, &Waker::core);
  if (found == wakers_.end() && wakers_.size() < kMostWakers)
    return wakers_.emplace_back(std::make_unique<Waker>(core)).get();
  if (found == wakers_.end()) {
    found = wakers_.begin();
    (*found)->MoveTo(core);
  }
  std::rotate(found, found + 1, wakers_.end());
  return wakers_.back().get();
}

void Wakers::Stop() {
  for (const auto& waker : wakers_) waker->Stop(cores_);
}

uint64_t Wakers::wakes() const {
  uint64_t sum = 0;
  for (const auto& waker : wakers_) sum += waker->wakes();
  return sum;
}

}  // namespace farheap
