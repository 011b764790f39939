// The handshake, which admits a new connection as a client or an administrator.

#include "common/base/format.h"
#include "common/base/version.h"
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
  if (hello->revision < wire::kEarliestRevision) {
    // The client reports a frame of another version as just that.
    link_->channel().codec().set_version(wire::kVersion + 1);
    Send(wire::HandshakeReply{HandshakeResult::kWrongVersion});
    refusal_ = {wire::kEarlierProtocol, EPROTONOSUPPORT};
    return {};
  }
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
    if (host_.key && !host_.key->oddity().empty())
      refusal_->message += Format("; note that this server's key file {}", host_.key->oddity());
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
  Send(wire::About{wire::kRevision, wire::Text<32>(kVersion),
                   static_cast<uint64_t>(host_.sessions.grace() / std::chrono::milliseconds(1)),
                   session_ != nullptr ? session_->memory.access_id() : 0});
  told_ = host_.sessions.CapacityFor(session_);
  Send(wire::Notice{told_});
  return {};
}

HandshakeResult Peer::Admit() {
  if (hello_.purpose == Purpose::kAdmin) {
    role_ = Role::kAdmin;
    return HandshakeResult::kWelcome;
  }
  const fabric::verbs::Domain domain = link_->domain();
  for (const auto& [serial, other] : host_.sessions.sessions()) {
    if (domain && other.memory.domain() == domain && other.owner != hello_.session)
      return HandshakeResult::kSuperseded;
  }
  ClientSession* session =
      hello_.purpose == Purpose::kOpen ? host_.sessions.Open(hello_) : host_.sessions.Find(hello_.session);
  if (session == nullptr)
    return hello_.purpose == Purpose::kOpen ? HandshakeResult::kBusy : HandshakeResult::kNoSession;

  if (hello_.purpose == Purpose::kJoin) {
    if (hello_.epoch != session->epoch || !session->connected() || session->bulk != PeerId::kNone)
      return HandshakeResult::kSuperseded;
    if (domain && domain != session->memory.domain()) return HandshakeResult::kSuperseded;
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
    // Somebody may have come with a copy of an earlier ticket.
    if (domain) host_.close_rest_of_domain(id_);
    session->memory.Attach(domain);
    session->stuck = false;
    session->process = link_->OpenProcess();
    role_ = Role::kControl;
  }
  session_ = session;
  return HandshakeResult::kWelcome;
}

}  // namespace farheap::memserver
