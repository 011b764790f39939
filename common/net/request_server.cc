#include "common/net/request_server.h"

#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>

namespace farheap {

Result<RequestServer> RequestServer::Create(Fd listener, Rules rules) {
  Result<Poller> poller = Poller::Create();
  Fd timer(poller ? timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC) : -1);
  if (!timer || !poller->Add(listener.get()) || !poller->Add(timer.get())) {
    return SystemError("cannot wait for requests", errno, "raise 'ulimit -n'");
  }
  return RequestServer(std::move(listener), std::move(*poller), std::move(timer), std::move(rules));
}

void RequestServer::Serve(const Handler& handler) {
  // With so few peers, trying each is simpler than asking which are ready.
  const Time now = Clock::now();
  for (auto peer = peers_.begin(); peer != peers_.end();) {
    peer = Advance(*peer, handler) && now < peer->deadline ? std::next(peer) : Drop(peer);
  }
  Accept(handler);
  SetTimer();
}

void RequestServer::Accept(const Handler& handler) {
  // A flood of connections must not keep the caller from its own work.
  constexpr int kMostAtOnce = 8;
  bool failed = false;
  for (int i = 0; i < kMostAtOnce; ++i) {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      failed = errno != EAGAIN && errno != ECONNABORTED && errno != EINTR;
      break;
    }
    if (rules_.admit && !rules_.admit(socket.get())) continue;
    if (!poller_.Add(socket.get())) continue;
    peers_.push_back({.socket = std::move(socket), .deadline = Clock::now() + rules_.patience});
    if (!Advance(peers_.back(), handler)) Drop(std::prev(peers_.end()));
    if (peers_.size() > kMostPeers) Drop(peers_.begin());
  }
  // Out of descriptors, the listener would stay readable and the caller would spin. The timer retries.
  if (failed != accept_failed_)
    static_cast<void>(poller_.Change(listener_.get(), failed ? 0U : uint32_t{EPOLLIN}));
  accept_failed_ = failed;
}

bool RequestServer::Advance(Peer& peer, const Handler& handler) {
  if (!peer.answered && !Receive(peer, handler)) return false;
  if (!peer.answered) return true;
  const ssize_t sent = send(peer.socket.get(), peer.unsent.data(), peer.unsent.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return false;
  if (sent > 0) peer.unsent.erase(0, static_cast<size_t>(sent));
  return !peer.unsent.empty() && poller_.Change(peer.socket.get(), EPOLLOUT);
}

bool RequestServer::Receive(Peer& peer, const Handler& handler) {
  std::array<char, 4096> buffer{};
  const ssize_t got = recv(peer.socket.get(), buffer.data(), buffer.size(), 0);
  if (got <= 0) return got < 0 && errno == EAGAIN;
  peer.request.append(buffer.data(), static_cast<size_t>(got));
  const size_t end = peer.request.find(rules_.terminator);
  if (std::min(end, peer.request.size()) > rules_.longest_request) return false;
  if (end != std::string::npos) {
    peer.unsent = handler(std::string_view{peer.request}.substr(0, end));
    peer.answered = true;
  }
  return true;
}

RequestServer::PeerList::iterator RequestServer::Drop(PeerList::iterator peer) {
  // Closing is not enough while a forked child still holds the socket.
  poller_.Remove(peer->socket.get());
  shutdown(peer->socket.get(), SHUT_RDWR);
  return peers_.erase(peer);
}

void RequestServer::SetTimer() {
  constexpr Duration kRetry = std::chrono::milliseconds(200);
  Duration wait{};  // Zero disarms the timer. Any setting clears an earlier expiry.
  if (!peers_.empty()) wait = std::max(peers_.front().deadline - Clock::now(), Duration(1));
  if (accept_failed_) wait = kRetry;
  const int64_t nanoseconds = std::chrono::nanoseconds(wait).count();
  const itimerspec setting{.it_value = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
  timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

}  // namespace farheap
