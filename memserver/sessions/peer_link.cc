#include "memserver/sessions/peer_link.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

#include "common/net/socket.h"
#include "fabric/link/stream_channel.h"
#include "fabric/rdma/verbs_channel.h"

namespace farheap::memserver {
namespace {

class SocketLink : public PeerLink {
 public:
  explicit SocketLink(Fd socket) : channel_(std::move(socket)) {}

  fabric::StreamChannel& channel() override { return channel_; }
  // A client that does not read its answers is not read from, which bounds what it can cost.
  uint32_t interest() override { return channel_.backlogged() ? EPOLLOUT : EPOLLIN; }
  bool mid_message() const override { return channel_.mid_message() && !channel_.backlogged(); }

 private:
  fabric::StreamChannel channel_;
};

class ShmLink final : public SocketLink {
 public:
  using SocketLink::SocketLink;

  SlabPool::Use slab_use() const override { return SlabPool::Use::kShared; }

  // A client that resumes has kept its mapping, and gets no descriptor.
  void Offer(const Slab& slab, wire::Answer answer) override {
    channel().SendWithDescriptor(answer, std::move(slab.block->file));
    // At once: the client can start on this slab while the next is made. An error shows at the next Fill.
    static_cast<void>(channel().Flush());
  }

  Fd OpenProcess() override {
    return Fd(static_cast<int>(syscall(SYS_pidfd_open, PeerOf(channel().fd()).value_or(ucred{}).pid, 0)));
  }
};

class TcpLink final : public SocketLink {
 public:
  explicit TcpLink(Fd socket) : SocketLink(std::move(socket)) { TuneTcp(channel().fd()); }

  void Admit(const wire::Hello& hello) override {
    if (hello.traffic_class != 0) SetTrafficClass(channel().fd(), hello.traffic_class);
  }

  void Offer(const Slab& /*slab*/, wire::Answer answer) override { channel().Send(answer); }

  // A transfer holds its block, so that a release cannot pass the memory to somebody else in the middle of
  // it.
  Status Read(std::span<std::byte> bytes, const std::shared_ptr<Block>& block) override {
    channel().SendWithPayload(wire::Data{}, bytes, block);
    return {};
  }

  Status Write(std::span<std::byte> bytes, const std::shared_ptr<Block>& block) override {
    channel().ExpectPayload(bytes);
    being_written_ = block;
    return {};
  }

  bool FinishWrite() override {
    if (channel().payload_pending()) return false;
    if (std::exchange(being_written_, nullptr)) channel().Send(wire::Written{});
    return true;
  }

 private:
  std::shared_ptr<Block> being_written_;
};

class VerbsLink final : public PeerLink {
 public:
  explicit VerbsLink(std::unique_ptr<fabric::VerbsChannel> channel) : channel_(std::move(channel)) {}

  fabric::ControlChannel& channel() override { return *channel_; }
  fabric::verbs::Domain domain() const override { return channel_->domain(); }

  void Offer(const Slab& slab, wire::Answer answer) override {
    answer.address = reinterpret_cast<uintptr_t>(slab.bytes.data());
    answer.remote_key = slab.block->region->rkey;
    channel_->Send(answer);
  }

  bool needs_probes() const override { return true; }
  Status Probe() override { return channel_->Probe(); }

 private:
  std::unique_ptr<fabric::VerbsChannel> channel_;
};

}  // namespace

std::unique_ptr<PeerLink> MakeShmLink(Fd socket) { return std::make_unique<ShmLink>(std::move(socket)); }

std::unique_ptr<PeerLink> MakeTcpLink(Fd socket) { return std::make_unique<TcpLink>(std::move(socket)); }

std::unique_ptr<PeerLink> MakeVerbsLink(std::unique_ptr<fabric::VerbsChannel> channel) {
  return std::make_unique<VerbsLink>(std::move(channel));
}

}  // namespace farheap::memserver
