// The handshake, which admits a new connection as a client or an administrator.

#include "memserver/sessions/peer.h"

namespace farheap::memserver {

using wire::HandshakeResult;
using wire::Purpose;

Status Peer::Greet(const wire::Message& message) {
  if (refusal_) return *refusal_;
  if (const auto* proof = std::get_if<wire::Proof>(&message); proof != nullptr && handshake_)
    return Verify(*proof);
  const auto* hello = std::get_if<wire::Hello>(&message);
  if (hello == nullptr || handshake_ || hello->purpose > Purpose::kAdmin) return fabric::UnexpectedMessage();
  hello_ = *hello;
  const wire::Challenge challenge{wire::RandomNonce(), host_.incarnation, host_.key.has_value()};
  handshake_.emplace(host_.key, hello_, challenge);
  Send(challenge);
  return {};
}

Status Peer::Verify(const wire::Proof& proof) {
  if (!handshake_->Accepts(proof)) {
    // Nothing derived from the key is sent to one who lacks it, so guesses cannot be tried offline.
    Send(wire::HandshakeReply{HandshakeResult::kWrongKey});
    ++host_.sessions.counters().authentication_failures;
    refusal_ = {"it has the wrong key", EACCES};
    return {};
  }
  const HandshakeResult outcome = Admit();
  Send(handshake_->Pronounce(outcome));
  if (outcome != HandshakeResult::kWelcome) {
    refusal_ = {"it cannot have the session that it asked for"};
    return {};
  }
  link_->Admit(hello_);
  link_->channel().codec().Rekey(handshake_->ServerKeys());
  handshake_.reset();
  told_ = host_.sessions.CapacityFor(session_);
  Send(wire::Notice{told_});
  return {};
}

HandshakeResult Peer::Admit() {
  if (hello_.purpose == Purpose::kAdmin) {
    role_ = Role::kAdmin;
    return HandshakeResult::kWelcome;
  }
  ClientSession* session =
      hello_.purpose == Purpose::kOpen ? host_.sessions.Open(hello_) : host_.sessions.Find(hello_.session);
  if (session == nullptr)
    return hello_.purpose == Purpose::kOpen ? HandshakeResult::kBusy : HandshakeResult::kNoSession;

  if (hello_.purpose == Purpose::kJoin) {
    if (hello_.epoch != session->epoch || !session->connected() || session->bulk != PeerId::kNone)
      return HandshakeResult::kSuperseded;
    session->bulk = id_;
    role_ = Role::kBulk;
  } else {
    if (hello_.purpose == Purpose::kResume) {
      // An attempt that the client has given up on must not displace a later one.
      if (hello_.epoch <= session->epoch) return HandshakeResult::kSuperseded;
      // Close the old connections first, so that none of their writes can land after this one is admitted.
      host_.close(session->control);
      ++host_.sessions.counters().resumptions;
    }
    session->epoch = hello_.epoch;
    session->control = id_;
    session->stuck = false;
    session->process = link_->OpenProcess();
    role_ = Role::kControl;
  }
  session_ = session;
  return HandshakeResult::kWelcome;
}

}  // namespace farheap::memserver
