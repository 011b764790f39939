#pragma once

#include <array>
#include <memory>

#include "common/base/clock.h"
#include "common/os/mapping.h"
#include "common/os/poller.h"
#include "fabric/link/channel.h"
#include "fabric/link/fifo.h"
#include "fabric/rdma/verbs.h"

namespace farheap::fabric {

// A reliable connection whose messages go by SEND, and whose send queue also takes the owner's READs
// and WRITEs. Once it is destroyed, the device touches no memory on its behalf.
class VerbsChannel final : public ControlChannel {
 public:
  // Messages in each direction. It covers every open request, a Watch and a Goodbye.
  static constexpr size_t kSlots = wire::kMaxOpenRequests + 4;

  // Makes a queue pair for an endpoint that has found its device, with room for up to `transfers`.
  static Result<std::unique_ptr<VerbsChannel>> Create(verbs::Endpoint endpoint, verbs::Domain domain,
                                                      uint32_t transfers);
  ~VerbsChannel() override;

  void Send(const wire::Message& message) override { outbox_.Push(codec().Encode(message)); }
  Status Flush() override;
  // Also asks for an event on fd() at the next completion.
  Status Fill() override;
  Result<std::optional<wire::Message>> Receive() override;
  int fd() const override { return poller_.fd(); }
  uint32_t interest() const override { return EPOLLIN; }

  // The part of Fill that makes no system call.
  Status Reap();
  // Waits until every message has left, since destroying the queue pair would discard them. If they
  // have, the connection is then closed gracefully.
  void Linger(Time deadline);
  // Sends an empty WRITE, which fails if the other host is gone and does not wake it otherwise.
  Status Probe();

  // Posts work requests as one chain, of which only the last is signalled. Chains finish in order:
  // this one has finished once retired() reaches the value of posted() after this call.
  Status Post(std::span<ibv_send_wr> chain);
  uint64_t posted() const { return posted_; }
  uint64_t retired() const { return retired_; }
  // Of chains and messages alike.
  bool idle() const { return retired_ == posted_ && messages_retired_ == messages_posted_; }
  uint64_t progress() const { return retired_ + messages_retired_; }
  // How many requests Post can take now.
  size_t free_requests() const;

  rdma_cm_id& id() const { return *endpoint_.id; }
  rdma_event_channel& events() const { return *endpoint_.events; }
  const verbs::Domain& domain() const { return domain_; }
  const ibv_device_attr& limits() const { return limits_; }

 private:
  struct Arrival {
    size_t slot = 0;
    size_t size = 0;
  };

  VerbsChannel(verbs::Endpoint endpoint, verbs::Domain domain, Poller poller);
  Status CreateQueues(uint32_t transfers);
  Status CreateSlots();
  Status PostReceive(size_t slot);
  Status PostSend(ibv_send_wr& first) const;
  std::byte* Slot(size_t slot) const { return slots_.data() + slot * wire::kMaxFrameBytes; }
  ibv_sge Describe(size_t slot, size_t size) const;

  // In the order of their creation, so that each outlives what depends on it.
  verbs::Endpoint endpoint_;
  verbs::Domain domain_;
  Poller poller_;
  verbs::CompletionChannel completion_channel_;
  verbs::CompletionQueue completions_;
  Mapping slots_;  // kSlots to receive, then kSlots to send.
  verbs::Region slots_region_;
  verbs::QueuePair queue_pair_;

  ibv_device_attr limits_{};
  size_t transfer_depth_ = 0;
  bool armed_ = false;
  bool finished_ = false;
  uint64_t posted_ = 0;
  uint64_t retired_ = 0;
  // Counted apart, because Soft-iWARP completes a SEND before the READs that were posted ahead of it.
  uint64_t messages_posted_ = 0;
  uint64_t messages_retired_ = 0;
  Fifo<wire::Frame> outbox_;
  Fifo<Arrival> arrivals_;
};

}  // namespace farheap::fabric
