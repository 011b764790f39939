#include "swap/daemon.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "client/open_store.h"
#include "common/base/check.h"
#include "common/base/log.h"
#include "common/net/control.h"
#include "common/os/stop_signals.h"
#include "common/text/text.h"
#include "swap/clients.h"
#include "swap/listener.h"
#include "swap/nbd/kernel_device.h"
#include "swap/own_memory.h"
#include "swap/room.h"
#include "swap/switch.h"

namespace farheap::swap {
namespace {

// Waking a sleeping core costs more than most requests, so the loop keeps looking for this long.
constexpr Duration kSpin = std::chrono::microseconds(50);
// How often a busy loop looks for signals, callers and `farheap status`.
constexpr Duration kLongestWithoutWait = std::chrono::milliseconds(5);
// Without the process that turns the device off, the loop looks this often whether somebody else has.
constexpr Duration kBetweenLooks = std::chrono::seconds(1);

class Loop {
 public:
  // `device_switch` is null with --socket.
  Loop(const SwapSettings& settings, Store& store, ControlListener control, Poller poller, const Fd& signals,
       SwapSwitch* device_switch, const std::function<void()>& ready)
      : settings_(settings),
        volume_(store, settings.size_bytes / kPageSize),
        control_(std::move(control)),
        poller_(std::move(poller)),
        clients_(volume_, poller_),
        signals_(signals),
        switch_(device_switch),
        ready_(ready) {}

  Status Run() {
    if (Status opened = switch_ != nullptr ? Status() : listener_.Open(settings_.socket); !opened)
      return opened;
    const int source = switch_ != nullptr ? switch_->fd() : listener_.fd();
    for (const int fd : {signals_.get(), control_.fd(), volume_.store().wake_fd(), source}) {
      if (Status added = poller_.Add(fd, static_cast<uint64_t>(fd)); !added) return added;
    }
    switch_ != nullptr ? clients_.Add(switch_->TurnOn(), false) : SayReady();
    for (Time worked_at, waited_at; !outcome_;) {
      const Time now = Clock::now();
      const bool worked = clients_.Serve(now);
      if (worked) worked_at = now;
      // A real-time thread keeps others from its core, so it spins only while somebody waits for it.
      const bool spins = worked || (now - worked_at < kSpin && (switch_ == nullptr || clients_.fetching()));
      if (!spins || now - waited_at > kLongestWithoutWait) {
        CheckForTrouble();
        Wait(spins ? Duration::zero() : clients_.PrepareToSleep());
        waited_at = Clock::now();
      } else if (!worked) {
        sched_yield();
      }
    }
    if (switch_gone_ && device_) {
      // A disconnect writes to the socket, and would wait forever if that were open and full.
      clients_.CloseAll();
      device_->Disconnect();
    }
    return *outcome_;
  }

 private:
  std::string DevicePath() const { return device_ ? device_->path() : ""; }
  bool DeviceIsOn() const { return device_ && IsOn(device_->path()) && !device_->HasNewOwner(); }

  void SayReady() {
    said_ready_ = true;
    ready_();
    sd_notify(0, "READY=1");
    LogWithoutBlocking();
  }

  void CheckForTrouble() {
    if (const std::optional<Error>& loss = volume_.store().LossReason();
        loss && !std::exchange(reported_loss_, true))
      Log("the swap device has lost pages, and programs that need them get SIGBUS: " + loss->message);
    if (switch_gone_ && Clock::now() >= look_at_) {
      look_at_ = Clock::now() + kBetweenLooks;
      if (!DeviceIsOn()) outcome_ = Outcome();
    }
    if (switch_ == nullptr || !said_ready_ || !clients_.empty() || std::exchange(disconnected_, true)) return;
    // A disconnect does no harm after a swapoff.
    disconnected_while_on_ = DeviceIsOn();
    if (!stopping_) Stop();
  }

  void Wait(std::optional<Duration> limit) {
    if (switch_gone_) limit = std::min(limit.value_or(kBetweenLooks), kBetweenLooks);
    std::array<epoll_event, 32> events;
    for (const epoll_event& event :
         poller_.Wait(events, limit ? std::optional(Clock::now() + *limit) : std::nullopt)) {
      const auto fd = static_cast<int>(event.data.u64);
      if (fd == control_.fd()) control_.Serve([this](std::string_view request) { return Answer(request); });
      if (signalfd_siginfo signal{}; fd == signals_.get() && read(fd, &signal, sizeof signal) > 0) Stop();
      if (switch_ != nullptr && fd == switch_->fd()) OnNews(switch_->Hear());
      if (Fd caller = fd == listener_.fd() ? listener_.Accept() : Fd()) clients_.Add(std::move(caller), true);
      if ((event.events & EPOLLHUP) != 0) clients_.OnHangUp(fd);
    }
  }

  void Stop() {
    stopping_ = true;
    if (switch_ == nullptr) {
      outcome_ = Status();
    } else if (switch_gone_) {
      Log(Format(
          "the process that turns the swap device off was killed; run 'swapoff {}', and the daemon ends",
          DevicePath()));
    } else {
      switch_->TurnOff();
    }
  }

  // Of a device that is off.
  Status Outcome() const {
    if (disconnected_while_on_)
      return Error{"somebody has disconnected " + DevicePath() + ", so the pages on it were lost"};
    if (volume_.store().LossReason()) return Error{DevicePath() + " is off, but it has lost pages"};
    return {};
  }

  void OnNews(const SwapSwitch::Message& message) {
    using enum SwapSwitch::News;
    switch (message.news) {
      case kConnected:
        device_ = nbd::KernelDevice::FromText(message.text);
        return;
      case kOn:
        return SayReady();
      case kStaysOn:
        return Log(
            Format("{} goes on serving, and ends as soon as its pages fit: {}", DevicePath(), message.text));
      case kFailed:
        outcome_ = Error{message.text};
        return;
      case kOff:
        outcome_ = Outcome();
        return;
      case kGone:
        poller_.Remove(switch_->fd());
        switch_gone_ = true;
        if (!said_ready_ && DeviceIsOn()) SayReady();
        if (said_ready_) return Stop();
        outcome_ = Error{"the process that turns the swap device on was killed"};
    }
  }

  std::string Answer(std::string_view request) const {
    Json reply = Json::Object();
    if (request != "status")
      return reply.Set("error", "a swap device does not know the request " + Quoted(request)).text();
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    reply.Set("kind", "swap")
        .Set("pid", getpid())
        .Set("device", or_null(DevicePath()))
        .Set("socket", or_null(settings_.socket));
    volume_.Describe(reply);
    return reply.text();
  }

  const SwapSettings& settings_;
  SwapVolume volume_;
  ControlListener control_;
  Poller poller_;
  Clients clients_;
  NbdListener listener_;
  const Fd& signals_;
  SwapSwitch* const switch_;
  const std::function<void()>& ready_;
  std::optional<nbd::KernelDevice> device_;
  std::optional<Status> outcome_;
  Time look_at_;
  bool said_ready_ = false;
  bool reported_loss_ = false;
  bool stopping_ = false;
  bool disconnected_ = false;
  bool disconnected_while_on_ = false;
  bool switch_gone_ = false;
};

StoreSettings StoreSettingsFor(const SwapSettings& settings) {
  StoreSettings store = settings.store;
  store.client_name = Format("swap {}", getpid());
  store.reserved_pages = settings.size_bytes / kPageSize;
  store.compares_pages = false;
  store.buffer_bytes = SwapVolume::kBufferBytes;
  return store;
}

}  // namespace

Status RunDaemon(const SwapSettings& settings, const std::function<void()>& ready) {
  const bool for_kernel = settings.socket.empty();
  PrepareHeap();
  // Any user may serve a socket, and does without what takes root.
  if (Status hidden = HideFromOomKiller(); !hidden && for_kernel) return hidden;
  const Result<Fd> signals = CatchStopSignals();
  if (!signals) return signals.error();
  const Result<std::unique_ptr<SwapSwitch>> device_switch =
      for_kernel ? SwapSwitch::Start(settings) : std::unique_ptr<SwapSwitch>();
  if (!device_switch) return device_switch.error();
  if (Status flusher = BecomeFlusher(); !flusher && for_kernel) return flusher;
  if (const Status urgent = for_kernel ? BecomeRealTime() : Status(); !urgent) Log(urgent.error().message);
  const Result<std::unique_ptr<Store>> store = OpenStore(StoreSettingsFor(settings));
  if (!store) return store.error();
  Check((*store)->longest_fetch() >= SwapVolume::kMostReadPages, "a read is one fetch");
  Result<ControlListener> control = ControlListener::Open();
  if (!control) return control.error();
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  // It has the pages of every program on the host.
  prctl(PR_SET_DUMPABLE, 0);
  // The library loads at its first call, which must not come when memory is short.
  sd_notify(0, "STATUS=");
  Loop loop(settings, **store, std::move(*control), std::move(*poller), *signals, device_switch->get(),
            ready);
  if (Status locked = LockMemory(settings.size_bytes / kPageSize); !locked && for_kernel) return locked;
  return loop.Run();
}

}  // namespace farheap::swap
