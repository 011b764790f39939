#include <cstring>

#include "fabric/wire/codec.h"
#include "fabric/wire/handshake.h"
#include "tests/catch.h"

namespace farheap::fabric::wire {
namespace {

bool Decodes(Codec& codec, std::span<const std::byte> bytes) {
  const Result<std::optional<Message>> message = codec.Decode(bytes);
  return message && *message;
}

TEST_CASE("a frame has the layout that version 1 fixes") {
  const Frame frame = Codec().Encode(Read{{1, 0x0203, 0x04050607}});
  const std::array<uint8_t, 16> expected{'F', 'H', 1, 13, 1, 0, 0, 0, 3, 2, 0, 0, 7, 6, 5, 4};
  REQUIRE(frame.size == expected.size() + 8);
  CHECK(std::memcmp(frame.storage.data(), expected.data(), expected.size()) == 0);
}

TEST_CASE("a frame is decoded only once it is whole") {
  const Frame frame = Codec().Encode(Answer{true, 1ULL << 40U, 7, {3, 2, true}});
  Codec codec;
  for (size_t size = 0; size < frame.size; ++size) {
    std::span<const std::byte> part = frame.bytes().first(size);
    REQUIRE_FALSE(*codec.Decode(part));
    REQUIRE(part.size() == size);
  }
  std::span<const std::byte> whole = frame.bytes();
  Answer answer = std::get<Answer>(**codec.Decode(whole));
  CHECK(whole.empty());
  CHECK((answer.Fields() == std::tuple(true, 1ULL << 40U, 7U, 3U, 2U, true)));
}

TEST_CASE("a frame with any one bit flipped is not taken for a message") {
  const Frame frame = Codec().Encode(Write{{1, 4096, 4096}});
  for (size_t bit = 0; bit < 8 * frame.size; ++bit) {
    Frame damaged = frame;
    damaged.storage[bit / 8] ^= std::byte{1} << (bit % 8);
    Codec codec;
    REQUIRE_FALSE(Decodes(codec, damaged.bytes()));
  }
}

TEST_CASE("a frame that is repeated, or made without the connection's key, is refused") {
  const Frame frame = Codec().Encode(Release{{1}});
  Codec codec;
  CHECK(Decodes(codec, frame.bytes()));
  CHECK_FALSE(Decodes(codec, frame.bytes()));
  Codec keyed;
  keyed.Rekey({.receive = {1}});
  CHECK_FALSE(Decodes(keyed, frame.bytes()));
}

TEST_CASE("another version of the protocol is named") {
  Frame frame = Codec().Encode(Hello{});
  frame.storage[2] = std::byte{9};
  std::span<const std::byte> bytes = frame.bytes();
  const Error error = Codec().Decode(bytes).error();
  CHECK(error.code == EPROTONOSUPPORT);
  CHECK_THAT(error.message, ContainsSubstring("version 9"));
}

TEST_CASE("a proof holds only for its key, its session, its challenge and its direction") {
  REQUIRE(StartCryptography());
  const Key key = *Key::FromText("correct horse battery");
  const Identity identity;
  const Hello hello{.nonce = RandomNonce(), .session = identity.public_key()};
  const Challenge challenge{RandomNonce(), 1, true};
  const Handshake honest(key, hello, challenge);
  const Proof proof = honest.Prove(identity);
  CHECK(honest.Accepts(proof));
  CHECK(honest.Accepts(honest.Pronounce(HandshakeResult::kWelcome)));
  CHECK(honest.ClientKeys().send == honest.ServerKeys().receive);
  CHECK(honest.ClientKeys().send != honest.ClientKeys().receive);

  for (const std::optional<Key>& other :
       {std::optional<Key>(), std::optional(*Key::FromText("correct horse batterz"))}) {
    const Handshake impostor(other, hello, challenge);
    CHECK_FALSE(honest.Accepts(impostor.Prove(identity)));
    CHECK_FALSE(honest.Accepts(impostor.Pronounce(HandshakeResult::kWelcome)));
  }
  CHECK_FALSE(honest.Accepts(honest.Prove(Identity())));
  CHECK_FALSE(Handshake(key, hello, {RandomNonce(), 1, true}).Accepts(proof));
  CHECK_FALSE(honest.Accepts(HandshakeReply{HandshakeResult::kWelcome, proof.of_key}));
  CHECK_FALSE(honest.Accepts(
      HandshakeReply{HandshakeResult::kNoSession, honest.Pronounce(HandshakeResult::kWelcome).of_key}));
  Hello altered = hello;
  altered.purpose = Purpose::kAdmin;
  CHECK_FALSE(Handshake(key, altered, challenge).Accepts(proof));
}

}  // namespace
}  // namespace farheap::fabric::wire
