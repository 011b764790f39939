#include "fabric/link/stream_channel.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace farheap::fabric {
namespace {

// Room for the ancillary data that passes one descriptor.
struct alignas(cmsghdr) Ancillary {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};

  void AttachTo(msghdr& header) {
    header.msg_control = bytes.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
};

// Gathers one turn's bytes for sendmsg.
class Gather {
 public:
  explicit Gather(size_t skip) : skip_(skip) {}

  bool full() const { return count_ + 2 > pieces_.size() || total_ == StreamChannel::kTurnBytes; }
  msghdr header() { return {.msg_iov = pieces_.data(), .msg_iovlen = count_}; }

  void Add(std::span<const std::byte> bytes) {
    const size_t skipped = std::min(skip_, bytes.size());
    const size_t size = std::min(bytes.size() - skipped, StreamChannel::kTurnBytes - total_);
    skip_ -= skipped;
    total_ += size;
    if (size > 0) pieces_[count_++] = {const_cast<std::byte*>(bytes.data()) + skipped, size};
  }

 private:
  std::array<iovec, 256> pieces_;
  size_t skip_;
  size_t count_ = 0;
  size_t total_ = 0;
};

Status UnlessWouldBlock() {
  if (errno == EAGAIN || errno == EINTR) return {};
  return SystemError("the connection broke");
}

}  // namespace

StreamChannel::StreamChannel(Fd socket, Descriptors descriptors)
    : socket_(std::move(socket)),
      descriptors_(descriptors),
      buffer_(std::make_unique_for_overwrite<std::byte[]>(kBufferBytes)),
      unread_(buffer_.get(), 0) {}

uint32_t StreamChannel::interest() const { return backlogged() ? EPOLLIN | EPOLLOUT : EPOLLIN; }

void StreamChannel::SendWithPayload(const wire::Message& message, std::span<const std::byte> payload,
                                    std::shared_ptr<const void> owner) {
  outbox_.Push({.frame = codec().Encode(message), .payload = payload, .owner = std::move(owner)});
}

void StreamChannel::SendWithDescriptor(const wire::Message& message, Fd descriptor) {
  outbox_.Push({.frame = codec().Encode(message), .descriptor = std::move(descriptor)});
}

Status StreamChannel::Flush() {
  if (outbox_.empty()) return {};
  Gather gather(front_bytes_sent_);
  // A descriptor travels with the first byte of a call, so its message starts one.
  for (size_t i = 0; i < outbox_.size() && !gather.full() && (i == 0 || !outbox_[i].descriptor); ++i) {
    gather.Add(outbox_[i].frame.bytes());
    gather.Add(outbox_[i].payload);
  }
  msghdr header = gather.header();
  Ancillary ancillary;
  if (const int descriptor = outbox_.front().descriptor.get(); descriptor >= 0) {
    ancillary.AttachTo(header);
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {.cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  const ssize_t sent = sendmsg(socket_.get(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent < 0) return UnlessWouldBlock();
  outbox_.front().descriptor.Reset();
  MarkSent(sent);
  return {};
}

void StreamChannel::MarkSent(size_t bytes) {
  front_bytes_sent_ += bytes;
  while (!outbox_.empty()) {
    const size_t size = outbox_.front().frame.size + outbox_.front().payload.size();
    if (front_bytes_sent_ < size) break;
    front_bytes_sent_ -= size;
    outbox_.Pop();
  }
}

Status StreamChannel::Fill() {
  std::memmove(buffer_.get(), unread_.data(), unread_.size());
  unread_ = {buffer_.get(), unread_.size()};
  const size_t direct = std::min(payload_.size(), kTurnBytes);
  const size_t buffered = direct < payload_.size() ? 0 : kBufferBytes - unread_.size();
  if (direct + buffered == 0) return {};
  std::array<iovec, 2> pieces{{{payload_.data(), direct}, {buffer_.get() + unread_.size(), buffered}}};
  msghdr header{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  Ancillary ancillary;
  if (descriptors_ == Descriptors::kAccept) ancillary.AttachTo(header);

  const ssize_t count = recvmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0) return UnlessWouldBlock();
  if (count == 0) return Error{"the other side closed the connection", ECONNRESET};
  const size_t placed = std::min<size_t>(count, direct);
  payload_ = payload_.subspan(placed);
  unread_ = {buffer_.get(), unread_.size() + count - placed};
  bytes_received_ += count;

  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    received_descriptors_.Push(Fd(descriptor));
    if (received_descriptors_.size() > wire::kMaxOpenRequests) return UnexpectedMessage();
  }
  return {};
}

Result<std::optional<wire::Message>> StreamChannel::Receive() { return codec().Decode(unread_); }

void StreamChannel::ExpectPayload(std::span<std::byte> into) {
  const size_t here = std::min(into.size(), unread_.size());
  std::memcpy(into.data(), unread_.data(), here);
  unread_ = unread_.subspan(here);
  payload_ = into.subspan(here);
}

Fd StreamChannel::TakeDescriptor() {
  return received_descriptors_.empty() ? Fd() : received_descriptors_.Pop();
}

}  // namespace farheap::fabric
