#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>

// Every message of the protocol; docs/internals/wire-protocol.md says who sends which. Each has a fixed size,
// so no length on the wire decides an allocation. Fields() lists the members in their order on the wire.
namespace farheap::fabric::wire {

inline constexpr uint8_t kVersion = 1;
// A later revision only adds messages. Revision 2 has Reserve.
inline constexpr uint8_t kRevision = 2;
inline constexpr uint8_t kEarliestRevision = 1;
inline constexpr char kEarlierProtocol[] =
    "it speaks an earlier version of the protocol; upgrade it to farheap 0.2.0 or later";
// The most requests about slabs that a client may leave unanswered. It sizes RDMA's receive queues.
inline constexpr size_t kMaxOpenRequests = 16;

using Nonce = std::array<uint8_t, 16>;
using Digest = std::array<uint8_t, 32>;
using PublicKey = std::array<uint8_t, 32>;
using Signature = std::array<uint8_t, 64>;

// Padded with zeros.
template <size_t kBytes>
struct Text : std::array<char, kBytes> {
  Text() : std::array<char, kBytes>{} {}
  explicit Text(std::string_view text) : Text() { text.copy(this->data(), kBytes); }
  std::string str() const { return {this->begin(), std::find(this->begin(), this->end(), 0)}; }
};
using Name = Text<96>;

struct NoFields {
  static auto Fields() { return std::tie(); }
};

// The handshake.

enum class Purpose : uint8_t { kOpen, kResume, kJoin, kAdmin };

struct Hello {
  Purpose purpose{};
  uint8_t traffic_class = 0;
  Nonce nonce{};
  PublicKey session{};
  uint64_t epoch = 0;  // Grows with each attempt to resume. A lane that joins repeats it.
  Text<94> name;
  uint8_t zero = 0;
  uint8_t revision = kRevision;
  auto Fields() { return std::tie(purpose, traffic_class, nonce, session, epoch, name, zero, revision); }
};

struct Challenge {
  Nonce nonce{};
  uint64_t incarnation = 0;
  bool has_key = false;
  auto Fields() { return std::tie(nonce, incarnation, has_key); }
};

struct Proof {
  Digest of_key{};
  Signature of_session{};
  auto Fields() { return std::tie(of_key, of_session); }
};

enum class HandshakeResult : uint8_t { kWelcome, kWrongVersion, kWrongKey, kNoSession, kSuperseded, kBusy };

struct HandshakeReply {
  HandshakeResult outcome{};
  Digest of_key{};
  auto Fields() { return std::tie(outcome, of_key); }
};

// Slabs. Requests are answered in order, Watch aside.

struct Capacity {
  uint64_t capacity_bytes = 0;
  uint64_t free_bytes = 0;
  bool draining = false;
  auto Fields() { return std::tie(capacity_bytes, free_bytes, draining); }
};

struct AboutSlab {
  uint32_t slab = 0;
  auto Fields() { return std::tie(slab); }
};

struct Grant : AboutSlab {};
struct Reclaim : AboutSlab {};
struct Release : AboutSlab {};
struct ReclaimedAll : NoFields {};
struct Goodbye : NoFields {};

struct Stuck {
  bool stuck = false;
  auto Fields() { return std::tie(stuck); }
};

struct Answer {
  // The server has the memory, but failed to register or allocate it.
  static constexpr uint32_t kCannotLend = 1;

  bool granted = false;
  uint64_t address = 0;     // With remote_key, only over RDMA.
  uint32_t remote_key = 0;  // In a refusal, kCannotLend or zero.
  Capacity capacity;
  auto Fields() { return std::tuple_cat(std::tie(granted, address, remote_key), capacity.Fields()); }
};

// Answered by a Notice at the next change. A server sends nothing unasked, so it cannot overrun a
// client that is not reading.
struct Watch : NoFields {};
struct Notice : Capacity {};

// Transfers, over TCP only. The bytes follow a Write and a Data.

struct SlabRange {
  uint32_t slab = 0;
  uint32_t offset = 0;
  uint32_t length = 0;
  auto Fields() { return std::tie(slab, offset, length); }
};

struct Read : SlabRange {};
struct Write : SlabRange {};
struct Data : NoFields {};
struct Written : NoFields {};

// Administration.

struct Inspect {
  bool drain = false;  // Also drain, for as long as this connection lasts.
  auto Fields() { return std::tie(drain); }
};

struct Summary {
  uint64_t capacity_bytes = 0;
  uint64_t used_bytes = 0;
  uint64_t quota_bytes = 0;
  uint64_t grace_seconds = 0;
  uint64_t uptime_seconds = 0;
  bool draining = false;
  auto Fields() {
    return std::tie(capacity_bytes, used_bytes, quota_bytes, grace_seconds, uptime_seconds, draining);
  }
};

struct NextClient {
  uint64_t after_serial = 0;
  auto Fields() { return std::tie(after_serial); }
};

struct ClientEntry {
  uint64_t serial = 0;  // Zero ends the list.
  uint64_t used_bytes = 0;
  bool connected = false;
  bool stuck = false;
  Name name{};
  auto Fields() { return std::tie(serial, used_bytes, connected, stuck, name); }
};

// Comes before the first Notice.
struct About {
  uint8_t revision = 0;
  Text<32> version;
  uint64_t grace_ms = 0;
  // Zero unless over RDMA. A slab's address and key stay valid for as long as this stays the same.
  uint64_t access_id = 0;
  auto Fields() { return std::tie(revision, version, grace_ms, access_id); }
};

// Whose memory it is. A client sends it unasked, and an administrator gets it after each ClientEntry.
struct StatedOwner {
  Text<64> host;
  Text<32> user;
  Text<48> program;
  uint32_t pid = 0;
  auto Fields() { return std::tie(host, user, program, pid); }
};

// Reclaims slabs whose addresses and keys the client has already.
struct ReclaimMany {
  static constexpr uint32_t kSlabs = 1024;

  uint32_t first = 0;
  std::array<uint8_t, kSlabs / 8> bits{};
  auto Fields() { return std::tie(first, bits); }

  void Add(uint32_t index) { bits[index / 8] |= 1U << index % 8; }
  bool Has(uint32_t index) const { return (bits[index / 8] >> index % 8 & 1U) != 0; }
};

// Asks the server to keep this many slabs for the session, those that it has included. It keeps all or none.
struct Reserve {
  uint32_t slabs = 0;
  auto Fields() { return std::tie(slabs); }
};

// A message's place in this list is its type on the wire.
using Message = std::variant<Hello, Challenge, Proof, HandshakeReply, Grant, Reclaim, Release, ReclaimedAll,
                             Goodbye, Stuck, Answer, Watch, Notice, Read, Write, Data, Written, Inspect,
                             Summary, NextClient, ClientEntry, About, StatedOwner, ReclaimMany, Reserve>;

}  // namespace farheap::fabric::wire
