#include "fabric/rdma/overdue_dials.h"

#include <future>
#include <map>
#include <mutex>

#include "common/net/socket.h"
#include "common/os/worker.h"

namespace farheap::fabric {
namespace {

// A dial that keeps to its deadline needs a moment to clean up.
constexpr Duration kSlack = std::chrono::milliseconds(100);
// The kernel repeats an old dial ever less often, so a new one finds a repaired path sooner.
constexpr Duration kRecent = std::chrono::seconds(10);

struct OverdueDial {
  Time since;
  std::weak_ptr<void> running;
};

struct OverdueDials {
  std::mutex mutex;
  std::map<std::string, OverdueDial> latest;  // By host.
};

// Never destroyed: a thread may still be connecting while the process exits.
OverdueDials& TheOverdueDials() {
  static OverdueDials& dials = *new OverdueDials;
  return dials;
}

}  // namespace

DialOutcome DialWithDeadline(const std::string& host, std::function<DialOutcome()> dial, Time deadline) {
  auto task = std::make_shared<std::packaged_task<DialOutcome()>>(std::move(dial));
  std::future<DialOutcome> outcome = task->get_future();
  const std::weak_ptr<void> running = task;
  Result<std::thread> thread = StartThread([task = std::move(task)] { (*task)(); });
  if (!thread) return thread.error();
  if (outcome.wait_until(deadline + kSlack) == std::future_status::ready) {
    thread->join();
    return outcome.get();
  }
  thread->detach();
  const std::lock_guard lock(TheOverdueDials().mutex);
  TheOverdueDials().latest[host] = {Clock::now(), running};
  return SystemReason(ETIMEDOUT);
}

bool HasRecentOverdueDial(const std::string& host) {
  const std::lock_guard lock(TheOverdueDials().mutex);
  std::erase_if(TheOverdueDials().latest, [now = Clock::now()](const auto& each) {
    return each.second.running.expired() || now >= each.second.since + kRecent;
  });
  return TheOverdueDials().latest.contains(host);
}

}  // namespace farheap::fabric
