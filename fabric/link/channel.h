#pragma once

#include <cstdint>
#include <optional>

#include "common/base/result.h"
#include "fabric/wire/codec.h"
#include "fabric/wire/messages.h"

namespace farheap::fabric {

// Carries messages, reliably and in order, between a client and a server. No method blocks, and any
// error is final.
class ControlChannel {
 public:
  virtual ~ControlChannel() = default;

  // Queues a message.
  virtual void Send(const wire::Message& message) = 0;
  // Sends a bounded part of the queue.
  virtual Status Flush() = 0;
  // Takes in a bounded part of what has arrived. Messages that came before an error can be received.
  virtual Status Fill() = 0;
  // The next message that Fill took in, if it is whole.
  virtual Result<std::optional<wire::Message>> Receive() = 0;

  virtual int fd() const = 0;
  // The epoll events of fd() after which Fill or Flush can do more.
  virtual uint32_t interest() const = 0;

  wire::Codec& codec() { return codec_; }

 private:
  wire::Codec codec_;
};

inline Error UnexpectedMessage() { return {"the other side broke the protocol", EPROTO}; }

}  // namespace farheap::fabric
