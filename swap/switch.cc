#include "swap/switch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <fstream>

#include "common/os/poller.h"
#include "common/os/run_program.h"
#include "common/text/text.h"
#include "swap/nbd/kernel_device.h"
#include "swap/room.h"

namespace farheap::swap {
namespace {

using News = SwapSwitch::News;

// Before Linux 6.14, an I/O scheduler may renumber a request that a signal has interrupted while it was being
// sent. The kernel then does not know the answer to it, and gives the whole device up.
bool SchedulerIsSafe() {
  utsname names{};
  return uname(&names) == 0 && strverscmp(names.release, "6.14") >= 0;
}

constexpr Duration kBetweenTries = std::chrono::seconds(2);

// Runs one of util-linux's programs. An error has its last words, and the code EINTR if it was killed.
Status RunTool(const std::vector<std::string>& words) {
  const Result<EndedProgram> ended = RunProgram(words, {.captured = STDERR_FILENO});
  if (!ended) {
    const bool missing = ended.error().code == ENOENT;
    return Error{ended.error().message + (missing ? "; install the packages util-linux and mount" : "")};
  }
  if (ended->wait_status == 0) return {};
  return Error{ended->output.empty() ? words[0] + " was killed, probably for want of memory"
                                     : std::string(Trim(ended->output)),
               WIFSIGNALED(ended->wait_status) ? EINTR : 0};
}

// Disconnecting a device that is on would lose its pages, so the kernel is asked in two ways.
bool IsInUse(const nbd::KernelDevice& device) {
  const std::string path = device.path();
  return !device.HasNewOwner() &&
         (IsOn(path) || (!Fd(open(path.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC)) && errno == EBUSY));
}

class SwitchProcess {
 public:
  explicit SwitchProcess(Fd orders) : orders_(std::move(orders)) {}

  void Run(const SwapSettings& settings, Fd requests) {
    if (!AwaitOrder()) return;
    // If the driver is missing, Connect says so.
    std::ignore = RunTool({"/sbin/modprobe", "nbd"});
    const Result<nbd::KernelDevice> device = nbd::KernelDevice::Connect(requests, settings.size_bytes);
    requests.Reset();
    if (!device) return Tell(News::kFailed, device.error().message);
    Tell(News::kConnected, device->ToText());
    const Status on = TurnOn(*device, settings.priority);
    if (on) {
      Tell(News::kOn, "");
      // Somebody else may run swapoff.
      while (IsInUse(*device) && !HearOrder()) {
      }
      TurnOff(*device);
    }
    device->Disconnect();
    on ? Tell(News::kOff, "") : Tell(News::kFailed, "cannot turn the swap device on: " + on.error().message);
  }

 private:
  // False if the daemon has gone.
  bool AwaitOrder() {
    char order = 0;
    daemon_lives_ = recv(orders_.get(), &order, 1, 0) == 1;
    return daemon_lives_;
  }

  // Waits for a short while. True if an order has come, or the daemon has gone.
  bool HearOrder() {
    if (!WaitFor(orders_.get(), EPOLLIN, Clock::now() + kBetweenTries)) return false;
    AwaitOrder();
    return true;
  }

  void Tell(News news, const std::string& text) const {
    const std::string message = static_cast<char>(news) + text;
    send(orders_.get(), message.data(), message.size(), MSG_NOSIGNAL);
  }

  static Status TurnOn(const nbd::KernelDevice& device, uint64_t priority) {
    const std::string queue = "/sys/block/" + device.name() + "/queue/";
    // This bounds the writes that can be open. See SwapVolume::kMostWaitingBytes.
    std::ofstream(queue + "max_sectors_kb") << 128;
    if (!(std::ofstream(queue + "scheduler") << "none" << std::flush))
      return SystemError("cannot write " + queue + "scheduler", errno, "mount /sys for writing");
    if (SchedulerIsSafe()) {
      // These keep writes from taking all of the device's 128 requests, so a read always finds one. Newer
      // kernels have moved the setting.
      std::ofstream(queue + "scheduler") << "mq-deadline";
      for (const char* name : {"iosched/async_depth", "async_depth"}) std::ofstream(queue + name) << 24;
    }
    if (Status made = RunTool({"/sbin/mkswap", "--label=farheap", device.path()}); !made) return made;
    const Status on =
        RunTool({"/sbin/swapon", "--discard=pages", Format("--priority={}", priority), device.path()});
    // It may have been killed after it had done its work.
    return !on && on.error().code == EINTR && IsOn(device.path()) ? Status() : on;
  }

  void TurnOff(const nbd::KernelDevice& device) {
    for (bool told = false; IsInUse(device);) {
      // Without the daemon no page comes home, so they need no room.
      Status off = daemon_lives_ ? CheckRoomForPagesOf(device.path()) : Status();
      if (off) off = RunTool({"/sbin/swapoff", device.path()});
      if (off || !daemon_lives_) return;
      if (!std::exchange(told, true)) Tell(News::kStaysOn, off.error().message);
      if (HearOrder()) told = false;
    }
  }

  const Fd orders_;
  bool daemon_lives_ = true;
};

}  // namespace

Result<std::unique_ptr<SwapSwitch>> SwapSwitch::Start(const SwapSettings& settings) {
  auto own = std::make_unique<SwapSwitch>();
  const auto connect = [](Fd& one, int type) {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends);
    one.Reset(ends[0]);
    return Fd(ends[1]);
  };
  Fd orders = connect(own->orders_, SOCK_SEQPACKET);
  Fd requests = connect(own->requests_, SOCK_STREAM);
  const pid_t child = orders && requests ? fork() : -1;
  if (child < 0)
    return SystemError("cannot start a process", errno, "raise the limits on processes and open files");
  if (child > 0) return own;
  own.reset();
  prctl(PR_SET_NAME, "farheap-swapon");
  // It has to outlive the device, so none of its pages may be there.
  mlockall(MCL_CURRENT | MCL_FUTURE);
  // A kill of the daemon's process group must not reach this process.
  setsid();
  std::ignore = chdir("/");
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), standard);
  // The programs that it runs inherit this, so the daemon hears of its end only when none of them is at work.
  fcntl(orders.get(), F_SETFD, 0);
  SwitchProcess(std::move(orders)).Run(settings, std::move(requests));
  _exit(0);
}

Fd SwapSwitch::TurnOn() {
  send(fd(), "+", 1, MSG_NOSIGNAL);
  return std::move(requests_);
}

void SwapSwitch::TurnOff() { send(fd(), "-", 1, MSG_NOSIGNAL | MSG_DONTWAIT); }

SwapSwitch::Message SwapSwitch::Hear() const {
  std::array<char, 2 * kKiB> bytes;
  ssize_t size = recv(fd(), bytes.data(), bytes.size(), 0);
  // It has ended with an order unread. Its last message comes after that error.
  if (size < 0 && errno == ECONNRESET) size = recv(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (size <= 0) return {News::kGone, ""};
  return {News{bytes[0]}, std::string(&bytes[1], static_cast<size_t>(size) - 1)};
}

}  // namespace farheap::swap
