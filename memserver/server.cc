#include "memserver/server.h"

#include <array>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/text/number.h"
#include "common/text/size.h"

namespace farheap::memserver {
namespace {

constexpr int kSourceShift = 56;

constexpr Duration kRestoreInterval = std::chrono::milliseconds(250);
constexpr Duration kAcceptPause = std::chrono::milliseconds(100);
// Whoever can reach the port could otherwise fill the log.
constexpr Duration kComplaintInterval = std::chrono::seconds(5);

bool IsMisconduct(const Error& reason) {
  const int code = reason.code;
  return code == EPROTO || code == EBADMSG || code == EPROTONOSUPPORT || code == EACCES || code == ETIMEDOUT;
}

}  // namespace

Server::Server(SessionTable& sessions, std::optional<fabric::Key> key, Poller poller)
    : host_{sessions, std::move(key), wire::RandomIncarnation(), [this](PeerId id) { Close(id); },
            [this](PeerId id) { CloseRestOfDomain(id); }},
      poller_(std::move(poller)) {}

uint64_t Server::Token(Source source, uint64_t which) {
  return static_cast<uint64_t>(source) << kSourceShift | which;
}

Status Server::WatchBackground() {
  return poller_.Add(host_.sessions.pool().background().fd(), Token(Source::kBackground, 0));
}

Status Server::AddListener(std::unique_ptr<Listener> listener) {
  listeners_.push_back(std::move(listener));
  return poller_.Add(listeners_.back()->fd(), Token(Source::kListener, listeners_.size() - 1));
}

Status Server::AddReader(int fd, std::function<void()> ready) {
  readers_.push_back(std::move(ready));
  return poller_.Add(fd, Token(Source::kReader, readers_.size() - 1));
}

void Server::Turn(std::optional<Time> latest) {
  SessionTable& sessions = host_.sessions;
  SweepBy(latest);
  const bool busy = spin_.Spin(Clock::now());
  std::array<epoll_event, 64> buffer;
  const std::span<epoll_event> events = poller_.Wait(buffer, busy ? Time() : next_sweep_);
  const Time now = Clock::now();

  const uint64_t read_before = sessions.counters().tcp_read_bytes;
  for (const epoll_event& event : events) Dispatch(event.data.u64, now);
  if (sessions.counters().tcp_read_bytes != read_before) {
    spin_.NoteCall(now);
    spin_.NoteWork(Clock::now());
  }
  // After the events, so that a server that was stopped reads what has come before it judges silence.
  if (next_sweep_ && now >= *next_sweep_ && events.size() < buffer.size()) Sweep(now);
  sessions.FinishDrainIfEmpty();
  Broadcast();
}

void Server::Dispatch(uint64_t token, Time now) {
  const uint64_t which = token & ((uint64_t{1} << kSourceShift) - 1);
  switch (static_cast<Source>(token >> kSourceShift)) {
    case Source::kPeer:
      return Serve(PeerId{which}, now);
    case Source::kListener:
      return Accept(which, now);
    case Source::kReader:
      return readers_[which]();
    case Source::kBackground:
      host_.sessions.pool().background().Deliver();
      for (const PeerId id : std::exchange(waiting_, {})) Serve(id, now);
      return;
    case Source::kProcess:
      if (const ClientSession* session = host_.sessions.Find(which);
          session != nullptr && !session->connected()) {
        host_.sessions.End(*session);
      }
  }
}

void Server::Accept(size_t listener, Time now) {
  Result<std::unique_ptr<PeerLink>> link = listeners_[listener]->Accept();
  const Error crowded{"too many connections are waiting to prove themselves", ETIMEDOUT};
  if (!link && link.error().code == ENXIO) {
    Log(Format("stopped listening on {}: {}; clients' memory is kept, and it listens again as soon as it can",
               listeners_[listener]->url().ToString(), link.error().message));
    return SweepBy(now);
  }
  if (!link) {
    Complain("cannot accept a connection: " + link.error().message, now);
    if (link.error().code == EMFILE && !strangers_.empty()) return Drop(*strangers_.begin(), crowded, now);
    // A failed RDMA request is gone. A socket is still waiting, and would make the loop spin.
    if (listeners_[listener]->url().scheme == fabric::Scheme::kRdma) return;
    static_cast<void>(poller_.Change(listeners_[listener]->fd(), 0, Token(Source::kListener, listener)));
    return SweepBy(now + kAcceptPause);
  }
  if (!*link) return;
  const PeerId id{++last_peer_};
  if (!poller_.Add((*link)->channel().fd(), Token(Source::kPeer, last_peer_))) return;
  if (strangers_.size() == kMaxStrangers) Drop(*strangers_.begin(), crowded, now);
  strangers_.insert(id);
  peers_[id].peer = std::make_unique<Peer>(id, std::move(*link), host_, now);
  SweepBy(peers_[id].peer->deadline());
}

void Server::Serve(PeerId id, Time now) {
  const auto found = peers_.find(id);
  if (found == peers_.end()) return;
  Peer& peer = *found->second.peer;
  Status status = peer.Serve(now);
  if (status) status = UpdateInterest(id, found->second);
  if (!status) return Drop(id, status.error(), now);
  if (!peer.is_stranger()) strangers_.erase(id);
  if (peer.waiting()) waiting_.insert(id);
  SweepBy(peer.deadline());
}

Status Server::UpdateInterest(PeerId id, Entry& entry) {
  PeerLink& link = entry.peer->link();
  if (std::exchange(entry.interest, link.interest()) == link.interest()) return {};
  return poller_.Change(link.channel().fd(), entry.interest, Token(Source::kPeer, static_cast<uint64_t>(id)));
}

void Server::Drop(PeerId id, const Error& reason, Time now) {
  const Peer& peer = *peers_.at(id).peer;
  ClientSession* session = peer.controlled_session();
  const bool ended = peer.said_goodbye();
  if (IsMisconduct(reason)) {
    ++host_.sessions.counters().connections_dropped;
    Complain("dropped a connection: " + reason.message, now);
  }
  Close(id);
  if (session == nullptr) return;
  if (ended) return host_.sessions.End(*session);
  StartGrace(*session, reason, now);
}

void Server::Close(PeerId id) {
  const auto found = peers_.find(id);
  if (found == peers_.end()) return;
  ClientSession* session = found->second.peer->controlled_session();
  peers_.erase(found);
  strangers_.erase(id);
  if (session == nullptr) return;
  session->control = PeerId::kNone;
  Close(std::exchange(session->bulk, PeerId::kNone));
}

void Server::CloseRestOfDomain(PeerId own) {
  const fabric::verbs::Domain domain = peers_.at(own).peer->link().domain();
  std::vector<PeerId> others;
  for (const auto& [id, entry] : peers_) {
    if (id != own && entry.peer->link().domain() == domain) others.push_back(id);
  }
  for (const PeerId id : others) Close(id);
}

void Server::StartGrace(ClientSession& session, const Error& reason, Time now) {
  session.expires = now + host_.sessions.grace();
  SweepBy(session.expires);
  if (session.process && poller_.Add(session.process.get(), Token(Source::kProcess, session.serial))) return;
  if (session.used_bytes() == 0) return;
  Complain(Format("lost {}: {}; keeping its {} for {}", session.Describe(), reason.message,
                  FormatSize(session.used_bytes()), FormatDuration(host_.sessions.grace())),
           now);
}

void Server::Sweep(Time now) {
  next_sweep_.reset();
  for (size_t i = 0; i < listeners_.size(); ++i) {
    static_cast<void>(poller_.Change(listeners_[i]->fd(), EPOLLIN, Token(Source::kListener, i)));
    if (!listeners_[i]->Restore()) SweepBy(now + kRestoreInterval);
  }
  for (auto next = peers_.begin(); next != peers_.end();) {
    const PeerId id = next->first;
    Peer& peer = *next->second.peer;
    const Status status = peer.deadline() && now >= *peer.deadline() ? peer.Expire(now) : Status();
    status ? SweepBy(peer.deadline()) : Drop(id, status.error(), now);
    next = peers_.upper_bound(id);
  }
  SessionTable& sessions = host_.sessions;
  for (auto next = sessions.sessions().begin(); next != sessions.sessions().end();) {
    const ClientSession& session = (next++)->second;
    if (session.connected()) continue;
    if (now < session.expires) {
      SweepBy(session.expires);
      continue;
    }
    if (session.used_bytes() > 0)
      Log(Format("freed the {} of {}, which did not come back", FormatSize(session.used_bytes()),
                 session.Describe()));
    ++sessions.counters().expirations;
    sessions.End(session);
  }
}

void Server::SweepBy(std::optional<Time> when) {
  if (when && (!next_sweep_ || *when < *next_sweep_)) next_sweep_ = when;
}

void Server::Broadcast() {
  const wire::Capacity capacity = host_.sessions.CapacityFor(nullptr);
  if (capacity.free_bytes == broadcast_.free_bytes && capacity.draining == broadcast_.draining) return;
  broadcast_ = capacity;
  for (auto& [id, entry] : peers_) {
    entry.peer->Notify();
    static_cast<void>(UpdateInterest(id, entry));
  }
}

void Server::Complain(const std::string& message, Time now) {
  if (now < next_complaint_) return;
  next_complaint_ = now + kComplaintInterval;
  Log(message);
}

}  // namespace farheap::memserver
