#pragma once

#include <memory>
#include <optional>
#include <span>

#include "common/base/clock.h"
#include "common/os/mapping.h"
#include "common/os/poller.h"
#include "fabric/connection.h"
#include "fabric/link/channel.h"
#include "fabric/link/fifo.h"

namespace farheap::fabric {

class StreamChannel;
class VerbsChannel;

// How a transport reaches one slab.
struct SlabAccess {
  uint64_t address = 0;
  uint32_t remote_key = 0;
  std::shared_ptr<Mapping> mapping;  // Over shm. It passes to a resumed connection.
};

struct Transfer {
  Completion::Kind kind = Completion::Kind::kRead;  // Or kWritten.
  Priority priority = Priority::kBulk;
  RemoteAddress remote;
  std::span<std::byte> local;
  uint64_t tag = 0;

  bool is_read() const { return kind == Completion::Kind::kRead; }
  Completion completion() const { return {.kind = kind, .tag = tag}; }
};

// What a transport has brought in.
struct Inbox {
  Fifo<Completion> completions;
  Fifo<wire::Message> messages;
};

// The part of a connection that differs between shm, TCP and RDMA: how bytes move. Any error is final.
class Transport {
 public:
  virtual ~Transport() = default;

  // For requests about slabs. Advance flushes it and collects the answers.
  virtual ControlChannel& control() = 0;
  // Readies a slab that the server has just granted or given back.
  virtual Status Attach(SlabAccess& /*slab*/) { return {}; }
  virtual void Start(const Transfer& transfer, const SlabAccess& slab, Inbox& inbox) = 0;
  // Moves what can be moved. It need look for messages, at the price of a system call, only if `listen`.
  virtual Status Advance(Time now, bool listen, Inbox& inbox) = 0;

  // Adds its descriptors to `poller`.
  virtual Status Enrol(Poller& poller) { return poller.Add(control().fd()); }
  // After an Advance that listened: readies `poller`, and says when to Advance again in any case.
  virtual Result<std::optional<Time>> PrepareToSleep(Poller& poller) = 0;
  // Gets the last messages out before the transport is destroyed.
  virtual void Finish() { static_cast<void>(control().Flush()); }

 protected:
  // Moves the messages that control() has taken in to the inbox.
  Status Collect(Inbox& inbox) {
    while (true) {
      Result<std::optional<wire::Message>> message = control().Receive();
      if (!message) return message.error();
      if (!*message) return {};
      inbox.messages.Push(**message);
    }
  }
};

std::unique_ptr<Transport> MakeShmTransport(std::unique_ptr<StreamChannel> channel, Workers& workers);

// Demand reads share the control channel; the rest goes by `bulk`, where it delays no demand read.
std::unique_ptr<Transport> MakeTcpTransport(std::unique_ptr<StreamChannel> control,
                                            std::unique_ptr<StreamChannel> bulk, Duration silence);

// The same, with queue pairs.
Result<std::unique_ptr<Transport>> MakeVerbsTransport(std::unique_ptr<VerbsChannel> control,
                                                      std::unique_ptr<VerbsChannel> bulk,
                                                      std::span<std::byte> buffers, Duration silence);

}  // namespace farheap::fabric
