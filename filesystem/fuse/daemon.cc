#include "filesystem/fuse/daemon.h"

#include <sched.h>
#include <sys/prctl.h>

#include <array>

#include "client/open_store.h"
#include "common/base/log.h"
#include "common/net/control.h"
#include "common/os/poller.h"
#include "common/os/stop_signals.h"
#include "common/text/text.h"
#include "filesystem/fuse/session.h"
#include "filesystem/fuse/watchdog.h"

namespace farheap::fs {
namespace {

// Waking a sleeping core costs more than most requests, so the loop keeps looking for this long.
constexpr Duration kSpin = std::chrono::microseconds(100);
// How often a busy loop looks for signals and for `farheap status`.
constexpr Duration kLongestWithoutWait = std::chrono::milliseconds(5);
// Beyond this much data that waits for the servers, further requests wait in the kernel. It is more than
// write-back alone can send, so that a server in trouble does not stop `ls`.
constexpr size_t kMostCopiedBytes = 33 * kMiB;

class Loop {
 public:
  Loop(Store& store, Volume& volume, FuseSession& session, ControlListener& control, const Fd& signals,
       Poller poller)
      : store_(store),
        volume_(volume),
        session_(session),
        control_(control),
        signals_(signals),
        poller_(std::move(poller)) {}

  Status Run() {
    for (const int fd : {signals_.get(), control_.fd(), store_.wake_fd(), session_.flusher().fd()}) {
      if (Status added = poller_.Add(fd, fd); !added) return added;
    }
    Time worked_at = Clock::now();
    Time waited_at = worked_at;
    while (!stopping_ || !session_.flusher().idle()) {
      bool worked = false;
      if (TakesRequests()) {
        const Result<FuseSession::Outcome> outcome = session_.Serve();
        if (!outcome) return outcome.error();
        if (*outcome == FuseSession::Outcome::kUnmounted) break;
        worked = *outcome == FuseSession::Outcome::kServed;
      }
      worked = volume_.Poll() || worked;
      session_.flusher().Finish();

      const Time now = Clock::now();
      if (worked) worked_at = now;
      const bool idle = now - worked_at > kSpin;
      if (idle || now - waited_at > kLongestWithoutWait) {
        if (Status waited = Wait(idle ? volume_.PrepareToSleep() : Duration::zero()); !waited) return waited;
        waited_at = Clock::now();
      } else if (!worked) {
        sched_yield();
      }
    }
    return {};
  }

 private:
  bool TakesRequests() { return volume_.changes().copied_bytes() < kMostCopiedBytes; }

  Status Wait(std::optional<Duration> limit) {
    const bool was_watching = std::exchange(watches_requests_, TakesRequests());
    if (was_watching && !watches_requests_) poller_.Remove(session_.fd());
    if (!was_watching && watches_requests_) {
      if (Status added = poller_.Add(session_.fd(), session_.fd()); !added) return added;
    }
    const std::optional<Time> deadline = limit ? std::optional(Clock::now() + *limit) : std::nullopt;
    std::array<epoll_event, 5> events;
    for (const epoll_event& event : poller_.Wait(events, deadline)) {
      const int fd = static_cast<int>(event.data.u64);
      if (fd == control_.fd()) control_.Serve([this](std::string_view request) { return Answer(request); });
      if (fd != signals_.get()) continue;
      stopping_ = true;
      poller_.Remove(fd);
    }
    return {};
  }

  std::string Answer(std::string_view request) const {
    if (request == "status") return volume_.Report().text();
    return Json::Object().Set("error", "a mount does not know the request " + Quoted(request)).text();
  }

  Store& store_;
  Volume& volume_;
  FuseSession& session_;
  ControlListener& control_;
  const Fd& signals_;
  Poller poller_;
  bool watches_requests_ = false;
  bool stopping_ = false;
};

}  // namespace

Status RunDaemon(const MountSettings& settings, const std::function<void()>& ready) {
  // The kernel frees memory by writing back to this process, which must not then wait for that itself.
  // Only root may set this flag.
  prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
  // The store's threads inherit the signal mask.
  const Result<Fd> signals = CatchStopSignals();
  if (!signals) return signals.error();
  const Result<std::unique_ptr<MountWatchdog>> watchdog = MountWatchdog::Start();
  if (!watchdog) return watchdog.error();
  StoreSettings store_settings = settings.store;
  store_settings.client_name = Format("mount {}", getpid());
  store_settings.spills_at_half = !settings.size_bytes && !store_settings.spill_dir.empty();
  const Result<std::unique_ptr<Store>> store = OpenStore(store_settings);
  if (!store) return store.error();
  Result<ControlListener> control = ControlListener::Open();
  if (!control) return control.error();
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  Volume volume(**store, settings);
  FuseSession session(volume);
  if (Status mounted = session.Mount(settings); !mounted) return mounted;
  (*watchdog)->Guard(session.device());
  ready();
  LogWithoutBlocking();
  return Loop(**store, volume, session, *control, *signals, std::move(*poller)).Run();
}

}  // namespace farheap::fs
