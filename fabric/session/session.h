#pragma once

#include <memory>
#include <vector>

#include "common/os/poller.h"
#include "fabric/connection.h"
#include "fabric/link/fifo.h"
#include "fabric/link/silence_timer.h"
#include "fabric/link/transport.h"
#include "fabric/rdma/domains.h"
#include "fabric/wire/handshake.h"

namespace farheap::fabric {

struct ResumeToken {
  struct Slab {
    bool held = false;  // Its grant has been reported, and it has not been released.
    SlabAccess access;
  };

  wire::Identity identity;
  std::shared_ptr<TicketChain> tickets = std::make_shared<TicketChain>();
  std::vector<Slab> slabs;  // By id.
  uint64_t access_id = 0;   // Under which the slabs' addresses and keys were given.
};

// The part of a connection that is the same on every transport: slabs, the server's state, and failure.
class Session final : public Connection {
 public:
  Session(std::unique_ptr<Transport> transport, Poller poller, ResumeToken resume_token, uint64_t incarnation,
          const wire::Capacity& capacity, Duration silence, const wire::About& about = {});
  ~Session() override;

  // Asks for the token's slabs again, and waits for them as long as answers come within the timeout.
  Status Reclaim(const ConnectOptions& options);

  void Read(RemoteAddress from, std::span<std::byte> into, uint64_t tag, Priority priority) override;
  void Write(RemoteAddress to, std::span<const std::byte> from, uint64_t tag) override;
  void Grant(uint64_t tag) override;
  void Reserve(uint32_t slabs) override { Ask(wire::Reserve{slabs}); }
  void Release(SlabId slab) override;
  void ReportStuck(bool stuck) override;
  Result<size_t> Poll(std::span<Completion> done) override;
  void Break() override;
  std::optional<Duration> PrepareToSleep() override;
  int wake_fd() const override { return poller_.fd(); }
  const ServerState& server() const override { return server_; }
  std::shared_ptr<const ResumeToken> resume_token() const override {
    return std::make_shared<ResumeToken>(resume_token_);
  }

 private:
  struct Request {
    wire::Message message;
    uint64_t tag = 0;
  };

  void AskForSlabsAgain();
  bool Holds(SlabId slab) const;
  void Start(const Transfer& transfer);
  void Ask(const wire::Message& message, uint64_t tag = 0);
  void Advance(Time now);
  Status Take(const wire::Message& message);
  Status TakeAnswer(const wire::Answer& answer);
  Status Attach(uint32_t slab, const wire::Answer& answer);
  void Note(const wire::Capacity& capacity);
  void Fail(const Error& error);

  Poller poller_;
  std::unique_ptr<Transport> transport_;  // Null once broken.
  Error failure_;
  ResumeToken resume_token_;
  const bool access_still_valid_;  // The token's addresses and keys work on this connection.
  std::vector<uint32_t> unused_ids_;
  ServerState server_;
  bool server_changed_ = false;  // Since the last Poll.

  Inbox inbox_;
  Fifo<Request> requests_;  // Unanswered, of which the first requests_sent_ have been sent.
  size_t requests_sent_ = 0;
  uint64_t answers_ = 0;
  SilenceTimer silence_;
  Time last_listened_;
};

}  // namespace farheap::fabric
