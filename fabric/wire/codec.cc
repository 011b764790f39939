#include "fabric/wire/codec.h"

#include <sodium.h>

#include <bit>
#include <cstring>

#include "common/text/text.h"

namespace farheap::fabric::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "fields are copied as they lie in memory");

constexpr size_t kHeaderBytes = 4;
constexpr size_t kTagBytes = sizeof(uint64_t);

template <typename Field>
void Store(const Field& field, std::byte*& out) {
  std::memcpy(out, &field, sizeof field);
  out += sizeof field;
}

template <typename Field>
void Load(Field& field, const std::byte*& in) {
  static_assert(std::is_trivially_copyable_v<Field>);
  std::memcpy(static_cast<void*>(&field), in, sizeof field);
  in += sizeof field;
}

void Load(bool& field, const std::byte*& in) { field = *in++ != std::byte{0}; }

template <typename... Field>
constexpr size_t FrameBytes(const std::tuple<Field&...>* /*fields*/) {
  return ((kHeaderBytes + kTagBytes) + ... + sizeof(Field));
}

struct FrameLayout {
  size_t frame_bytes;
  Message (*load)(const std::byte* fields);
};

template <typename Type>
constexpr FrameLayout LayoutOf() {
  constexpr size_t kBytes = FrameBytes(static_cast<decltype(Type().Fields())*>(nullptr));
  static_assert(kBytes <= kMaxFrameBytes);
  return {kBytes, [](const std::byte* in) -> Message {
            Type message;
            std::apply([&](auto&... field) { (Load(field, in), ...); }, message.Fields());
            return message;
          }};
}

template <typename... Type>
constexpr std::array<FrameLayout, sizeof...(Type)> LayoutsOf(const std::variant<Type...>* /*message*/) {
  return {LayoutOf<Type>()...};
}

constexpr auto kLayouts = LayoutsOf(static_cast<Message*>(nullptr));

uint64_t TagOf(std::span<const std::byte> untagged, uint64_t place, const TagKey& key) {
  std::array<uint8_t, sizeof place + kMaxFrameBytes> input;
  std::memcpy(input.data(), &place, sizeof place);
  std::memcpy(input.data() + sizeof place, untagged.data(), untagged.size());
  uint64_t tag = 0;
  crypto_shorthash(reinterpret_cast<uint8_t*>(&tag), input.data(), sizeof place + untagged.size(),
                   key.data());
  return tag;
}

Error Damaged() { return {"a message arrived damaged", EBADMSG}; }

}  // namespace

Frame Codec::Encode(const Message& message) {
  Frame frame;
  std::byte* out = frame.storage.data();
  Store(std::array<uint8_t, kHeaderBytes>{'F', 'H', version_, static_cast<uint8_t>(message.index())}, out);
  std::visit([&](auto copy) { std::apply([&](auto&... field) { (Store(field, out), ...); }, copy.Fields()); },
             message);
  Store(TagOf({frame.storage.data(), out}, sent_++, keys_.send), out);
  frame.size = out - frame.storage.data();
  return frame;
}

Result<std::optional<Message>> Codec::Decode(std::span<const std::byte>& input) {
  if (input.size() < kHeaderBytes) return std::optional<Message>();
  const auto version = static_cast<uint8_t>(input[2]);
  const auto type = static_cast<uint8_t>(input[3]);
  if (input[0] != std::byte{'F'} || input[1] != std::byte{'H'}) {
    return received_ > 0 ? Damaged() : Error{"it does not speak farheap's protocol", EPROTONOSUPPORT};
  }
  if (version != kVersion) {
    if (received_ > 0) return Damaged();
    return FormatError(EPROTONOSUPPORT, "it speaks protocol version {}, not {}", version, kVersion);
  }
  if (type >= kLayouts.size()) return Damaged();
  const FrameLayout& layout = kLayouts[type];
  if (input.size() < layout.frame_bytes) return std::optional<Message>();

  const std::span<const std::byte> untagged = input.first(layout.frame_bytes - kTagBytes);
  uint64_t tag = 0;
  std::memcpy(&tag, input.data() + untagged.size(), sizeof tag);
  if (tag != TagOf(untagged, received_++, keys_.receive)) return Damaged();
  input = input.subspan(layout.frame_bytes);
  return std::optional(layout.load(untagged.data() + kHeaderBytes));
}

}  // namespace farheap::fabric::wire
