#include "swap/nbd/handshake.h"

#include <iterator>

#include "common/base/page.h"

namespace farheap::nbd {
namespace {

// The volume ends with the daemon, so a flush has nothing to do, and every connection sees the same.
constexpr uint16_t kFlags = kHasFlags | kSendFlush | kSendFua | kSendTrim | kSendWriteZeroes | kCanMultiConn;
// A name has 4,096 bytes at most.
constexpr size_t kLongestOption = 16 * kKiB;

// The data of kInfo and kGo is a name, and a list of 16-bit requests.
bool IsInfoRequest(std::span<const std::byte> data) {
  if (data.size() < 6) return false;
  const auto name_bytes = Take<uint32_t>(data);
  if (name_bytes > data.size() - 2) return false;
  data = data.subspan(name_bytes);
  const size_t requests = Take<uint16_t>(data);
  return data.size() == 2 * requests;
}

}  // namespace

Handshake::Handshake(uint64_t size_bytes, uint32_t most_payload_bytes)
    : size_bytes_(size_bytes), most_payload_bytes_(most_payload_bytes) {
  Put(std::back_inserter(output_), kServerMagic, kOptionMagic, uint16_t{kFixedNewstyle | kNoZeroes});
}

template <typename... T>
void Handshake::Reply(Option option, OptionReply type, T... numbers) {
  Put(std::back_inserter(output_), kOptionReplyMagic, option, type, uint32_t{(0 + ... + sizeof numbers)},
      numbers...);
}

Handshake::State Handshake::Hear(std::span<const std::byte>& input) {
  if (state_ == State::kFlags && input.size() >= sizeof(uint32_t)) {
    const auto flags = Take<uint32_t>(input);
    pads_ = (flags & kNoZeroes) == 0;
    state_ = flags <= (kFixedNewstyle | kNoZeroes) ? State::kOptions : State::kEnded;
  }
  while (state_ == State::kOptions && HearOption(input)) {
  }
  return state_;
}

bool Handshake::HearOption(std::span<const std::byte>& input) {
  std::span<const std::byte> rest = input;
  if (rest.size() < 16) return false;
  const auto magic = Take<uint64_t>(rest);
  const Option option{Take<uint32_t>(rest)};
  const auto length = Take<uint32_t>(rest);
  if (magic != kOptionMagic || length > kLongestOption) state_ = State::kEnded;
  if (state_ == State::kEnded || rest.size() < length) return false;
  state_ = Answer(option, rest.first(length));
  input = rest.subspan(length);
  return true;
}

Handshake::State Handshake::Answer(Option option, std::span<const std::byte> data) {
  switch (option) {
    case Option::kExportName:
      Put(std::back_inserter(output_), size_bytes_, kFlags);
      output_.resize(output_.size() + (pads_ ? 124 : 0));
      return State::kDone;
    case Option::kAbort:
      Reply(option, OptionReply::kAck);
      return State::kEnded;
    case Option::kList:
      if (!data.empty()) break;
      Reply(option, OptionReply::kServer, uint32_t{0});
      Reply(option, OptionReply::kAck);
      return State::kOptions;
    case Option::kInfo:
    case Option::kGo:
      if (!IsInfoRequest(data)) break;
      Reply(option, OptionReply::kInfo, kInfoExport, size_bytes_, kFlags);
      Reply(option, OptionReply::kInfo, kInfoBlockSize, uint32_t{kPageSize}, uint32_t{kPageSize},
            most_payload_bytes_);
      Reply(option, OptionReply::kAck);
      return option == Option::kGo ? State::kDone : State::kOptions;
    default:
      Reply(option, OptionReply::kUnsupported);
      return State::kOptions;
  }
  Reply(option, OptionReply::kInvalid);
  return State::kOptions;
}

}  // namespace farheap::nbd
