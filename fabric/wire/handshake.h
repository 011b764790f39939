#pragma once

#include <array>
#include <optional>

#include "common/base/result.h"
#include "fabric/key.h"
#include "fabric/wire/codec.h"
#include "fabric/wire/messages.h"

namespace farheap::fabric::wire {

// Call once before anything else here.
Status StartCryptography();

Nonce RandomNonce();
uint64_t RandomIncarnation();

// The key pair that owns a session. The public half names it; the secret half never leaves the
// client, so neither a listener nor another holder of the shared key can take the session over.
class Identity {
 public:
  Identity();

  const PublicKey& public_key() const { return public_; }
  Signature Sign(const Digest& digest) const;

 private:
  PublicKey public_{};
  std::array<uint8_t, 64> secret_{};
};

// What both ends derive from the shared key and the first two messages. With no key, zeros stand in.
class Handshake {
 public:
  Handshake(const std::optional<Key>& key, const Hello& hello, const Challenge& challenge);

  Proof Prove(const Identity& identity) const;
  bool Accepts(const Proof& proof) const;

  HandshakeReply Pronounce(HandshakeResult outcome) const;
  bool Accepts(const HandshakeReply& verdict) const;

  TagKeys ClientKeys() const;
  TagKeys ServerKeys() const;

 private:
  enum class Use : uint8_t { kClientProof, kServerProof, kFrameTags };

  Digest Derive(Use use, HandshakeResult outcome = {}) const;

  Digest key_{};
  Digest transcript_{};
  PublicKey session_;
};

}  // namespace farheap::fabric::wire
