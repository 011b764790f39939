#include "fabric/wire/handshake.h"

#include <sodium.h>

#include <algorithm>

namespace farheap::fabric::wire {
namespace {

bool Equal(const Digest& one, const Digest& other) { return crypto_verify_32(one.data(), other.data()) == 0; }

}  // namespace

Status StartCryptography() {
  if (sodium_init() < 0) return Error{"libsodium does not start; check that getrandom is allowed"};
  return {};
}

Nonce RandomNonce() {
  Nonce nonce;
  randombytes_buf(nonce.data(), nonce.size());
  return nonce;
}

uint64_t RandomIncarnation() {
  uint64_t value = 0;
  while (value == 0) randombytes_buf(&value, sizeof value);
  return value;
}

Identity::Identity() { crypto_sign_keypair(public_.data(), secret_.data()); }

Signature Identity::Sign(const Digest& digest) const {
  Signature signature;
  crypto_sign_detached(signature.data(), nullptr, digest.data(), digest.size(), secret_.data());
  return signature;
}

Handshake::Handshake(const std::optional<Key>& key, const Hello& hello, const Challenge& challenge)
    : session_(hello.session) {
  if (key) key_ = key->digest();
  Codec codec;
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, transcript_.size());
  for (const Frame& frame : {codec.Encode(hello), codec.Encode(challenge)}) {
    crypto_generichash_update(&state, reinterpret_cast<const uint8_t*>(frame.storage.data()), frame.size);
  }
  crypto_generichash_final(&state, transcript_.data(), transcript_.size());
}

Digest Handshake::Derive(Use use, HandshakeResult outcome) const {
  std::array<uint8_t, 2 + sizeof(Digest)> input{static_cast<uint8_t>(use), static_cast<uint8_t>(outcome)};
  std::copy(transcript_.begin(), transcript_.end(), input.begin() + 2);
  Digest digest;
  crypto_auth(digest.data(), input.data(), input.size(), key_.data());
  return digest;
}

Proof Handshake::Prove(const Identity& identity) const {
  return {.of_key = Derive(Use::kClientProof), .of_session = identity.Sign(transcript_)};
}

bool Handshake::Accepts(const Proof& proof) const {
  return Equal(proof.of_key, Derive(Use::kClientProof)) &&
         crypto_sign_verify_detached(proof.of_session.data(), transcript_.data(), transcript_.size(),
                                     session_.data()) == 0;
}

HandshakeReply Handshake::Pronounce(HandshakeResult outcome) const {
  return {outcome, Derive(Use::kServerProof, outcome)};
}

bool Handshake::Accepts(const HandshakeReply& verdict) const {
  return Equal(verdict.of_key, Derive(Use::kServerProof, verdict.outcome));
}

TagKeys Handshake::ClientKeys() const {
  const Digest both = Derive(Use::kFrameTags);
  TagKeys keys;
  std::copy_n(both.begin(), keys.send.size(), keys.send.begin());
  std::copy_n(both.begin() + keys.send.size(), keys.receive.size(), keys.receive.begin());
  return keys;
}

TagKeys Handshake::ServerKeys() const {
  const TagKeys client = ClientKeys();
  return {.send = client.receive, .receive = client.send};
}

}  // namespace farheap::fabric::wire
