#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "common/base/clock.h"
#include "common/os/fd.h"
#include "fabric/wire/messages.h"
#include "memserver/sessions/session_memory.h"

namespace farheap::memserver {

namespace wire = fabric::wire;

// Names one connection. Never reused.
enum class PeerId : uint64_t { kNone = 0 };

// One client's slabs, which outlast its connections.
struct ClientSession {
  explicit ClientSession(SlabPool& pool) : memory(pool) {}

  uint64_t used_bytes() const { return memory.used_bytes(); }
  // For messages: its name, and whose it is.
  std::string Describe() const;
  bool connected() const { return control != PeerId::kNone; }

  uint64_t serial = 0;
  wire::PublicKey owner{};
  std::string name;
  wire::StatedOwner stated_owner;
  uint64_t epoch = 0;
  SessionMemory memory;
  bool stuck = false;

  PeerId control = PeerId::kNone;
  PeerId bulk = PeerId::kNone;
  Time expires;  // While not connected.
  Fd process;    // Over shm, a pidfd of the client, whose end cuts the grace short.
};

struct Counters {
  uint64_t grants = 0;
  uint64_t refusals = 0;
  uint64_t resumptions = 0;
  uint64_t expirations = 0;
  uint64_t authentication_failures = 0;
  uint64_t connections_dropped = 0;
  uint64_t tcp_read_bytes = 0;
  uint64_t tcp_written_bytes = 0;
};

// Who holds which slabs, and who may have more.
class SessionTable {
 public:
  static constexpr size_t kMaxSessions = 4096;

  // A quota of zero means no limit.
  SessionTable(std::unique_ptr<SlabPool> pool, uint64_t quota_bytes, Duration grace);

  // Null if there are too many sessions.
  ClientSession* Open(const wire::Hello& hello);
  ClientSession* Find(const wire::PublicKey& owner);
  ClientSession* Find(uint64_t serial);
  // Frees its slabs. Its connections must be gone.
  void End(const ClientSession& session);

  // These return null until background work has finished. Grant fails with ENOSPC if the server is full or
  // draining, or the quota is used up. Any other failure is logged, once until something succeeds.
  Result<const Slab*> Grant(ClientSession& session, uint32_t id, SlabPool::Use use);
  Result<const Slab*> Reopen(ClientSession& session, uint32_t id);
  // Keeps this much for the session from now on, what it has included. False if there is not so much.
  bool Reserve(ClientSession& session, uint64_t bytes);
  // The pool's free memory that is kept for sessions other than this one.
  uint64_t PromisedBytes(const ClientSession* except) const;
  wire::Capacity CapacityFor(const ClientSession* session) const;

  // The server drains while there is any reason to. Once drained, it gives its memory back for good.
  void AddDrainReason() { ++drain_reasons_; }
  void RemoveDrainReason() { --drain_reasons_; }
  void FinishDrainIfEmpty();
  bool draining() const { return drain_reasons_ > 0 || drained_; }
  bool drained() const { return drained_; }

  wire::Summary Summarize() const;
  const std::map<uint64_t, ClientSession>& sessions() const { return sessions_; }
  SlabPool& pool() const { return *pool_; }
  Counters& counters() { return counters_; }
  const Counters& counters() const { return counters_; }
  Duration grace() const { return grace_; }

 private:
  Result<const Slab*> LogFailure(Result<const Slab*> slab);

  std::unique_ptr<SlabPool> pool_;
  uint64_t quota_bytes_;
  Duration grace_;
  Time started_ = Clock::now();
  std::map<uint64_t, ClientSession> sessions_;  // By serial.
  std::map<wire::PublicKey, uint64_t> serials_;
  std::map<uint64_t, uint64_t> reserved_bytes_;  // By serial.
  uint64_t last_serial_ = 0;
  size_t drain_reasons_ = 0;
  bool drained_ = false;
  bool lending_fails_ = false;
  Counters counters_;
};

}  // namespace farheap::memserver
