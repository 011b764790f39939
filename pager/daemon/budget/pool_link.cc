#include "pager/daemon/budget/pool_link.h"

#include <thread>
#include <tuple>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/memory_limit.h"
#include "common/text/size.h"

namespace farheap {
namespace {

constexpr Duration kJoinInterval = std::chrono::milliseconds(500);
constexpr Duration kPatienceForMemory = std::chrono::seconds(30);

}  // namespace

Status PoolLink::Join(const PoolReport& report, Time deadline) {
  Result<HostClient> client = HostClient::Connect(path_, deadline);
  if (!client) return client.error();
  client_ = std::move(*client);
  last_grant_ = 0;
  join_.report = report;
  // If this fails, the service has closed the connection, and Receive gives its reason.
  std::ignore = client_->Send(join_);
  return poller_.Add(client_->fd(), token_);
}

Status PoolLink::JoinWith(uint64_t local_bytes) {
  const uint64_t held = std::max(local_bytes, kSmallestBudget);
  join_.new_terms = 1;
  Status joined = Join({.budget_bytes = held, .local_bytes = local_bytes, .wanted_bytes = UINT64_MAX});
  join_.new_terms = 0;
  return joined;
}

void PoolLink::Leave() {
  if (!connected()) return;
  AskToLeave();
  Disconnect();
}

void PoolLink::AskToLeave() { std::ignore = client_->Send({.kind = HostMessage::kLeavePool}); }

Status PoolLink::HasLeft() {
  for (;;) {
    const Result<HostMessage> message = client_->Receive(Time());
    if (!message) return message.error();
    if (message->kind == HostMessage::kDone) return {};
  }
}

Status PoolLink::Receive(Time deadline) {
  const Result<HostMessage> message = client_->Receive(deadline);
  if (!message && message.error().code != ETIMEDOUT) Disconnect();
  if (!message) return message.error();
  if (message->kind != HostMessage::kGrant) return {};
  last_grant_ = message->grant;
  granted_bytes_ = std::max(message->report.budget_bytes, kSmallestBudget);
  pool_bytes_ = message->pool_bytes;
  warned_ = false;
  return {};
}

void PoolLink::Disconnect() {
  poller_.Remove(client_->fd());
  client_.reset();
}

Status PoolLink::AwaitGrant() {
  const Time began = Clock::now();
  while (granted_bytes_ == 0) {
    Status status = connected() ? Status() : Join({.wanted_bytes = UINT64_MAX}, began + kPatienceForRestart);
    if (status) status = Receive(began + kPatienceForMemory);
    if (status) continue;
    const int code = status.error().code;
    if (code == ETIMEDOUT)
      status = Error{
          "no memory has come free in 30 s; continue its stopped jobs, lower --min, or see 'systemctl status "
          "farheap-host'"};
    if ((code != ECONNREFUSED && code != ECONNRESET && code != EAGAIN) ||
        Clock::now() - began > kPatienceForRestart)
      return Error{Format("cannot join the pool '{}': {}", join_.pool.view(), status.error().message)};
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return {};
}

bool PoolLink::OnReadable() {
  const uint32_t before = last_grant_;
  Status status;
  while (connected() && (status = Receive(Time()))) {
  }
  if (!connected() && join_.kind == HostMessage::kJoinPool && !std::exchange(warned_, true)) {
    Log(Format("the job keeps its budget of {} until it can join the pool '{}' again: {}",
               FormatSize(granted_bytes_), join_.pool.view(), status ? "" : status.error().message));
  }
  return last_grant_ != before;
}

void PoolLink::Report(PoolReport report, Time now) {
  report.budget_bytes =
      join_.kind == HostMessage::kJoinPool || has_grant() ? granted_bytes_ : report.room_bytes;
  if (connected()) {
    // A service that is stopped misses some reports, and each says all that the ones before did.
    std::ignore = client_->Send({.kind = HostMessage::kReport, .grant = last_grant_, .report = report});
  } else if (now >= join_at_) {
    join_at_ = now + kJoinInterval;
    std::ignore = Join(report);
  }
}

}  // namespace farheap
