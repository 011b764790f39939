// Any bytes are decoded safely; any message survives the wire, and does not survive damage.

#include "fabric/fuzz/input.h"
#include "fabric/wire/codec.h"

namespace farheap::fabric::fuzz {
namespace {

void DecodeRaw(std::span<const std::byte> bytes) {
  wire::Codec codec;
  for (auto message = codec.Decode(bytes); message && *message;) message = codec.Decode(bytes);
}

void RoundTrip(Input& input) {
  wire::Frame frame = wire::Codec().Encode(input.Message());
  std::span<const std::byte> bytes = frame.bytes();
  const auto decoded = wire::Codec().Decode(bytes);
  Require(decoded && *decoded && bytes.empty());
  const wire::Frame again = wire::Codec().Encode(**decoded);
  Require(std::equal(frame.bytes().begin(), frame.bytes().end(), again.bytes().begin(), again.bytes().end()));

  frame.storage[input.Take<uint8_t>() % frame.size] ^=
      static_cast<std::byte>(1 + input.Take<uint8_t>() % 255);
  bytes = frame.bytes();
  const auto damaged = wire::Codec().Decode(bytes);
  Require(!damaged || !*damaged);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  DecodeRaw(Input(data, size).Bytes(size));
  Input input(data, size);
  RoundTrip(input);
  return 0;
}

}  // namespace farheap::fabric::fuzz
