#pragma once

#include <memory>
#include <span>

#include "common/base/page.h"
#include "common/os/fd.h"
#include "fabric/link/channel.h"
#include "fabric/link/fifo.h"

namespace farheap::fabric {

// A channel over a non-blocking TCP or unix socket. A message may bring bytes or a descriptor along.
class StreamChannel final : public ControlChannel {
 public:
  // Bounds one Flush, and what one Fill adds to a payload, so that other channels get their turn.
  static constexpr size_t kTurnBytes = 256 * kKiB;
  static constexpr size_t kBufferBytes = 64 * kKiB;

  // Without kAccept, the kernel discards descriptors that the other side sends.
  enum class Descriptors : uint8_t { kIgnore, kAccept };

  explicit StreamChannel(Fd socket, Descriptors descriptors = Descriptors::kIgnore);

  void Send(const wire::Message& message) override { SendWithPayload(message, {}); }
  Status Flush() override;
  Status Fill() override;
  Result<std::optional<wire::Message>> Receive() override;
  int fd() const override { return socket_.get(); }
  uint32_t interest() const override;

  // The payload is not copied. `owner`, which may be null, is held until it has been sent.
  void SendWithPayload(const wire::Message& message, std::span<const std::byte> payload,
                       std::shared_ptr<const void> owner = nullptr);
  void SendWithDescriptor(const wire::Message& message, Fd descriptor);

  // Says where the bytes after the message just received belong. Fill goes on to place them.
  void ExpectPayload(std::span<std::byte> into);
  bool payload_pending() const { return !payload_.empty(); }
  // The oldest descriptor received, or none.
  Fd TakeDescriptor();

  bool backlogged() const { return !outbox_.empty(); }
  bool mid_message() const { return payload_pending() || !unread_.empty(); }
  uint64_t bytes_received() const { return bytes_received_; }

 private:
  struct Outgoing {
    wire::Frame frame;
    std::span<const std::byte> payload;
    std::shared_ptr<const void> owner;
    Fd descriptor;
  };

  void MarkSent(size_t bytes);

  Fd socket_;
  Descriptors descriptors_;
  Fifo<Outgoing> outbox_;
  size_t front_bytes_sent_ = 0;

  std::unique_ptr<std::byte[]> buffer_;
  std::span<const std::byte> unread_;  // Within buffer_.
  std::span<std::byte> payload_;
  Fifo<Fd> received_descriptors_;
  uint64_t bytes_received_ = 0;
};

}  // namespace farheap::fabric
