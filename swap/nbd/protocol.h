#pragma once

// The numbers of the NBD protocol, as its specification (doc/proto.md of the nbd project) names them. All
// are big-endian on the wire.

#include <concepts>
#include <cstdint>
#include <span>

namespace farheap::nbd {

inline constexpr uint64_t kServerMagic = 0x4e42444d41474943;
inline constexpr uint64_t kOptionMagic = 0x49484156454f5054;
inline constexpr uint64_t kOptionReplyMagic = 0x3e889045565a9;
inline constexpr uint32_t kRequestMagic = 0x25609513;
inline constexpr uint32_t kSimpleReplyMagic = 0x67446698;

inline constexpr size_t kRequestBytes = 28;
inline constexpr size_t kSimpleReplyBytes = 16;

enum HandshakeFlag : uint16_t { kFixedNewstyle = 1, kNoZeroes = 2 };
enum class Option : uint32_t { kExportName = 1, kAbort = 2, kList = 3, kInfo = 6, kGo = 7 };
enum class OptionReply : uint32_t {
  kAck = 1,
  kServer = 2,
  kInfo = 3,
  kUnsupported = 0x80000001,
  kInvalid = 0x80000003
};
enum Info : uint16_t { kInfoExport = 0, kInfoBlockSize = 3 };

enum TransmissionFlag : uint16_t {
  kHasFlags = 1U << 0U,
  kSendFlush = 1U << 2U,
  kSendFua = 1U << 3U,
  kSendTrim = 1U << 5U,
  kSendWriteZeroes = 1U << 6U,
  kCanMultiConn = 1U << 8U,
};
enum class Command : uint16_t {
  kRead = 0,
  kWrite = 1,
  kDisconnect = 2,
  kFlush = 3,
  kTrim = 4,
  kWriteZeroes = 6
};
enum CommandFlag : uint16_t { kFua = 1, kNoHole = 2 };
// These equal Linux's errno values.
enum class Failure : uint32_t { kNone = 0, kIo = 5, kInvalid = 22, kNoSpace = 28 };

// Takes a number off the front of `bytes`, which has that many.
template <std::unsigned_integral T>
T Take(std::span<const std::byte>& bytes) {
  uint64_t value = 0;
  for (const std::byte byte : bytes.first(sizeof(T))) value = value << 8U | static_cast<uint8_t>(byte);
  bytes = bytes.subspan(sizeof(T));
  return static_cast<T>(value);
}

// Writes each number to the iterator, in the size of its type.
template <typename Iterator, typename... T>
void Put(Iterator out, T... numbers) {
  const auto put = [&](uint64_t value, size_t size) {
    while (size-- > 0) *out++ = static_cast<std::byte>(value >> (8 * size));
  };
  (put(static_cast<uint64_t>(numbers), sizeof numbers), ...);
}

}  // namespace farheap::nbd
