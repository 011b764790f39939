#pragma once

#include <span>
#include <vector>

#include "swap/nbd/protocol.h"

namespace farheap::nbd {

// The server's side of the fixed newstyle handshake, for one export that has any name. It only turns bytes
// into bytes.
class Handshake {
 public:
  enum class State : uint8_t { kFlags, kOptions, kDone, kEnded };

  // The greeting is then in `output`.
  Handshake(uint64_t size_bytes, uint32_t most_payload_bytes);

  // Takes the whole messages off the front of `input`.
  State Hear(std::span<const std::byte>& input);
  // To be sent.
  std::vector<std::byte>& output() { return output_; }

 private:
  bool HearOption(std::span<const std::byte>& input);
  State Answer(Option option, std::span<const std::byte> data);
  template <typename... T>
  void Reply(Option option, OptionReply type, T... numbers);

  const uint64_t size_bytes_;
  const uint32_t most_payload_bytes_;
  State state_ = State::kFlags;
  bool pads_ = true;
  std::vector<std::byte> output_;
};

}  // namespace farheap::nbd
