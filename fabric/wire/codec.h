#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "common/base/result.h"
#include "fabric/wire/messages.h"

namespace farheap::fabric::wire {

inline constexpr size_t kMaxFrameBytes = 168;

// One encoded message: "FH", the version, the type, the fields, and an eight-byte tag.
struct Frame {
  std::array<std::byte, kMaxFrameBytes> storage;
  size_t size = 0;

  std::span<const std::byte> bytes() const { return {storage.data(), size}; }
};

using TagKey = std::array<uint8_t, 16>;

struct TagKeys {
  TagKey send{};
  TagKey receive{};
};

// Turns one connection's messages into frames and back. A tag covers its frame and the frame's place
// in the stream, so a frame that is damaged, forged, repeated or out of order is refused.
class Codec {
 public:
  // Until then the keys are zeros, and a tag is only a checksum.
  void Rekey(const TagKeys& keys) { keys_ = keys; }

  // Later frames claim this version.
  void set_version(uint8_t version) { version_ = version; }

  Frame Encode(const Message& message);
  // Takes one frame off the front of `input`, or nothing if it is not all there yet.
  Result<std::optional<Message>> Decode(std::span<const std::byte>& input);

 private:
  TagKeys keys_;
  uint8_t version_ = kVersion;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
};

}  // namespace farheap::fabric::wire
