#include "filesystem/fuse/daemon.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <csignal>

#include "common/base/log.h"
#include "common/net/control.h"
#include "common/text/text.h"
#include "filesystem/fuse/session.h"
#include "filesystem/fuse/watchdog.h"

namespace farheap::fs {
namespace {

// Waking a sleeping core costs more than most requests, so the loop keeps looking for this long.
constexpr Duration kSpin = std::chrono::microseconds(100);
// How often a busy loop looks for signals and for `farheap status`.
constexpr Duration kGlance = std::chrono::milliseconds(5);
// Beyond this much data that waits for the servers, further requests wait in the kernel. It is more than
// write-back alone can send, so that a server in trouble does not stop `ls`.
constexpr size_t kMostCopiedBytes = 33 * kMiB;

Result<Fd> CatchSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    // Under nohup, SIGHUP stays ignored.
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) return SystemError("cannot catch signals", errno, "raise the limit on open files");
  return fd;
}

class Loop {
 public:
  Loop(Store& store, Volume& volume, FuseSession& session, ControlListener& control, const Fd& signals)
      : store_(store), volume_(volume), session_(session), control_(control), signals_(signals) {}

  Status Run() {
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
      const bool sleepy = now - worked_at > kSpin;
      if (sleepy || now - waited_at > kGlance) {
        Wait(sleepy ? volume_.PrepareToSleep() : Duration::zero());
        waited_at = Clock::now();
      } else if (!worked) {
        sched_yield();
      }
    }
    return {};
  }

 private:
  bool TakesRequests() { return volume_.changes().copied_bytes() < kMostCopiedBytes; }

  void Wait(std::optional<Duration> limit) {
    pollfd watched[] = {{stopping_ ? -1 : signals_.get(), POLLIN},
                        {control_.fd(), POLLIN},
                        {TakesRequests() ? session_.fd() : -1, POLLIN},
                        {store_.wake_fd(), POLLIN},
                        {session_.flusher().fd(), POLLIN}};
    const auto seconds = std::chrono::floor<std::chrono::seconds>(limit.value_or(Duration()));
    const timespec timeout{seconds.count(),
                           std::chrono::nanoseconds(limit.value_or(Duration()) - seconds).count()};
    if (ppoll(watched, std::size(watched), limit ? &timeout : nullptr, nullptr) <= 0) return;
    if (watched[0].revents != 0) stopping_ = true;
    if (watched[1].revents != 0) control_.Serve([this](std::string_view request) { return Answer(request); });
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
  bool stopping_ = false;
};

}  // namespace

Status RunDaemon(const MountSettings& settings, const std::function<void()>& ready) {
  // The kernel frees memory by writing back to this process, which must not then wait for that itself.
  // Only root may say so.
  prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
  // The store's threads inherit the signal mask.
  const Result<Fd> signals = CatchSignals();
  if (!signals) return signals.error();
  const Result<std::unique_ptr<MountWatchdog>> watchdog = MountWatchdog::Start();
  if (!watchdog) return watchdog.error();
  StoreSettings store_settings = settings.store;
  store_settings.client_name = "mount " + std::to_string(getpid());
  const Result<std::unique_ptr<Store>> store = Store::Open(store_settings);
  if (!store) return store.error();
  Result<ControlListener> control = ControlListener::Open();
  if (!control) return control.error();
  Volume volume(**store, settings);
  const Result<std::unique_ptr<FuseSession>> session = FuseSession::Mount(volume, settings);
  if (!session) return session.error();
  (*watchdog)->Guard((*session)->device());
  ready();
  LogWithoutBlocking();
  return Loop(**store, volume, **session, *control, *signals).Run();
}

}  // namespace farheap::fs
