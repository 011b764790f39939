#include "host/client/fork_events.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace farheap {
namespace {

constexpr Duration kPatienceForAnswer = std::chrono::seconds(1);

}  // namespace

// A process keeps what it gets for life, so it is worth waiting for a service that is restarting.
Result<HostClient> ForkEvents::Connect() {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    Result<HostClient> client = HostClient::Connect(path_, Clock::now() + kPatienceForAnswer);
    const std::lock_guard lock(mutex_);
    if (client) missing_since_.reset();
    if (client || (client.error().code != ECONNREFUSED && client.error().code != EAGAIN)) return client;
    missing_since_ = missing_since_.value_or(Clock::now());
    if (Clock::now() - *missing_since_ > kPatienceForRestart) return client;
  }
}

void ForkEvents::Enable(int userfault, uint64_t features) {
  Result<HostClient> client = Connect();
  if (!client) return;
  const auto request = std::make_shared<Request>(Request{std::move(*client), Clock::now()});
  {
    const std::lock_guard lock(mutex_);
    ForgetClosed();
    if (!open_.empty() && request->sent_at - open_.front()->sent_at > kPatienceForAnswer) return;
    open_.push_back(request);
  }
  if (!request->client.Send({.kind = HostMessage::kEnableForks, .features = features}, userfault)) return;
  std::ignore = request->client.Receive(request->sent_at + kPatienceForAnswer);
}

void ForkEvents::ForgetClosed() {
  std::erase_if(open_, [](const std::shared_ptr<Request>& request) {
    pollfd closed{.fd = request->client.fd()};
    return poll(&closed, 1, 0) > 0;
  });
}

bool ForkEvents::ServiceHoldsOne() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  return !open_.empty();
}

}  // namespace farheap
