#include "memserver/shutdown.h"

#include <sys/signalfd.h>

#include <csignal>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/text/size.h"

namespace farheap::memserver {
namespace {

constexpr Duration kFirstReport = std::chrono::seconds(3);
constexpr Duration kReportInterval = std::chrono::seconds(30);
constexpr size_t kMostNamed = 8;

}  // namespace

void Shutdown::TakeSignal() {
  signalfd_siginfo signal{};
  if (read(fd(), &signal, sizeof signal) != sizeof signal) return;
  if (progress_) {
    // Service managers repeat SIGTERM, so only SIGINT abandons the drain.
    abandoned_ |= signal.ssi_signo == SIGINT;
    return;
  }
  sessions_.AddDrainReason();
  bytes_to_move_ = sessions_.pool().used_bytes();
  if (bytes_to_move_ > 0)
    Log(Format("draining {} before exiting; SIGINT exits now and loses it", FormatSize(bytes_to_move_)));
  progress_.emplace("draining");
  next_report_ = Clock::now() + kFirstReport;
}

std::optional<Status> Shutdown::Check() {
  if (!progress_) return std::nullopt;
  const uint64_t left = sessions_.pool().used_bytes();
  if (left == 0) return Status();
  if (abandoned_)
    return Error{
        Format("gave up the drain with {} still lent; jobs without redundancy will stop", FormatSize(left))};
  const Time now = Clock::now();
  progress_->Update(bytes_to_move_ - left, bytes_to_move_, now);
  if (now >= *next_report_) {
    next_report_ = now + kReportInterval;
    progress_->Erase();
    NameBlockers();
  }
  return std::nullopt;
}

void Shutdown::NameBlockers() {
  size_t named = 0;
  for (const auto& [serial, session] : sessions_.sessions()) {
    if (session.used_bytes() == 0) continue;
    if (++named > kMostNamed) return Log("the drain waits for more clients; see 'farheap status URL'");
    std::string state = ", which is still moving them";
    if (session.stuck)
      state = ", whose pages have nowhere to go; give it another server with room, or let it finish";
    if (!session.connected()) state = ", which is disconnected; they are freed when its --grace runs out";
    Log(Format("the drain waits for {} of {}{}", FormatSize(session.used_bytes()), session.Describe(),
               state));
  }
}

}  // namespace farheap::memserver
