#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/base/clock.h"
#include "fabric/key.h"
#include "fabric/link/fifo.h"
#include "fabric/wire/handshake.h"
#include "memserver/sessions/peer_link.h"
#include "memserver/sessions/session_table.h"

namespace farheap::memserver {

// What all connections of one server share.
struct PeerContext {
  SessionTable& sessions;
  std::optional<fabric::Key> key;
  uint64_t incarnation = 0;
  // Destroys another connection before it returns.
  std::function<void(PeerId)> close;
  // The same for every other connection in this one's protection domain.
  std::function<void(PeerId)> close_rest_of_domain;
};

// The server's side of the protocol on one connection.
class Peer {
 public:
  // From accepting a connection to the end of its handshake.
  static constexpr Duration kHandshakeLimit = std::chrono::seconds(10);
  // For a client that stops in the middle of a message, and an administrator who asks nothing.
  static constexpr Duration kStallLimit = std::chrono::seconds(30);
  static constexpr Duration kProbeInterval = std::chrono::seconds(20);

  Peer(PeerId id, std::unique_ptr<PeerLink> link, PeerContext& host, Time now);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  // Does one bounded turn of work. After any error here, the peer is to be destroyed.
  Status Serve(Time now);
  // Answers a Watch, if the server's capacity or state has changed.
  void Notify();
  // When Expire is due.
  std::optional<Time> deadline() const { return deadline_; }
  Status Expire(Time now);

  PeerLink& link() { return *link_; }
  bool is_stranger() const { return role_ == Role::kStranger; }
  // The session that this is the main connection of.
  ClientSession* controlled_session() const { return role_ == Role::kControl ? session_ : nullptr; }
  // Whether a request waits for background work. Call Serve when some has finished.
  bool waiting() const { return !requests_.empty(); }
  bool said_goodbye() const { return said_goodbye_; }

 private:
  enum class Role : uint8_t { kStranger, kControl, kBulk, kAdmin };

  Status TakeMessages();
  Status Greet(const wire::Message& message);
  Status Verify(const wire::Proof& proof);
  wire::HandshakeResult Admit();
  Status Transfer(const wire::Message& message);
  Status Control(const wire::Message& message);
  Status AnswerRequests();
  // These return false if the answer has to wait.
  Result<bool> Answer(const wire::Message& request);
  Result<bool> Grant(uint32_t id);
  Result<bool> Reclaim(uint32_t id);
  Status Administer(const wire::Message& message);
  wire::Answer MakeAnswer(bool granted);
  void Send(const wire::Message& message) { link_->channel().Send(message); }

  PeerId id_;
  std::unique_ptr<PeerLink> link_;
  PeerContext& host_;
  Role role_ = Role::kStranger;
  std::optional<Time> deadline_;

  wire::Hello hello_;
  std::optional<wire::Handshake> handshake_;
  // A refused client is left to hang up itself: closing an RDMA connection could discard the verdict.
  std::optional<Error> refusal_;

  ClientSession* session_ = nullptr;
  fabric::Fifo<wire::Message> requests_;  // About slabs, and not yet answered.
  wire::Capacity told_;
  bool watching_ = false;
  bool said_goodbye_ = false;
  bool draining_ = false;  // This administrator has asked for a drain.
};

}  // namespace farheap::memserver
