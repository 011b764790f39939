#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <utility>

#include "common/os/fd.h"
#include "fabric/wire/messages.h"

namespace farheap::fabric::fuzz {

inline void Require(bool holds) {
  if (!holds) std::abort();
}

inline std::pair<Fd, Fd> SocketPair() {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  return {Fd(ends[0]), Fd(ends[1])};
}

// Deals a fuzzer's bytes out as values, and zeros once they run out. A fuzzer cannot guess a frame's
// tag, so what lies behind the tag is reached with messages made here and encoded properly.
class Input {
 public:
  Input(const uint8_t* data, size_t size) : bytes_(reinterpret_cast<const std::byte*>(data), size) {}

  bool empty() const { return bytes_.empty(); }

  std::span<const std::byte> Bytes(size_t most) {
    const std::span<const std::byte> taken = bytes_.first(std::min(most, bytes_.size()));
    bytes_ = bytes_.subspan(taken.size());
    return taken;
  }

  template <typename T>
  T Take() {
    T value{};
    Fill(value);
    return value;
  }

  wire::Message Message() {
    constexpr size_t kTypes = std::variant_size_v<wire::Message>;
    wire::Message message = OfType(Take<uint8_t>() % kTypes, std::make_index_sequence<kTypes>());
    std::visit(
        [&](auto& each) { std::apply([&](auto&... field) { (this->Fill(field), ...); }, each.Fields()); },
        message);
    return message;
  }

 private:
  template <size_t... kIndex>
  static wire::Message OfType(size_t type, std::index_sequence<kIndex...> /*all*/) {
    return std::array{wire::Message(std::in_place_index<kIndex>)...}[type];
  }

  template <typename T>
  void Fill(T& value) {
    const std::span<const std::byte> taken = Bytes(sizeof value);
    std::copy(taken.begin(), taken.end(), reinterpret_cast<std::byte*>(&value));
  }
  void Fill(bool& value) { value = Take<uint8_t>() % 2 == 1; }

  std::span<const std::byte> bytes_;
};

}  // namespace farheap::fabric::fuzz
