#pragma once

#include <memory>

#include "common/os/fd.h"
#include "fabric/link/channel.h"
#include "memserver/sessions/session_table.h"

namespace farheap::fabric {
class VerbsChannel;
}

namespace farheap::memserver {

// The part of the server's end of a connection that differs between shm, TCP and RDMA. Once it is
// destroyed, nothing sent over it can reach a slab by way of this process or its devices.
class PeerLink {
 public:
  virtual ~PeerLink() = default;

  virtual fabric::ControlChannel& channel() = 0;
  // The epoll events to wait for.
  virtual uint32_t interest() { return channel().interest(); }
  // Called once the client has proved itself.
  virtual void Admit(const wire::Hello& /*hello*/) {}

  virtual SlabPool::Use slab_use() const { return SlabPool::Use::kRemote; }
  // Over RDMA, the protection domain of its queue pair.
  virtual fabric::verbs::Domain domain() const { return nullptr; }
  // Sends `answer` with the means to reach the slab.
  virtual void Offer(const Slab& slab, wire::Answer answer) = 0;

  // Transfers that the server takes part in. `bytes` lie within `block`.
  virtual Status Read(std::span<std::byte> /*bytes*/, const std::shared_ptr<Block>& /*block*/) {
    return fabric::UnexpectedMessage();
  }
  virtual Status Write(std::span<std::byte> /*bytes*/, const std::shared_ptr<Block>& /*block*/) {
    return fabric::UnexpectedMessage();
  }
  // Acknowledges a Write whose bytes are all in. False while they are not.
  virtual bool FinishWrite() { return true; }
  virtual bool mid_message() const { return false; }

  // Whether the link must be probed now and then to notice that the other host is gone.
  virtual bool needs_probes() const { return false; }
  virtual Status Probe() { return {}; }
  // A pidfd of the client, if it is a process on this host.
  virtual Fd OpenProcess() { return {}; }
};

std::unique_ptr<PeerLink> MakeShmLink(Fd socket);
std::unique_ptr<PeerLink> MakeTcpLink(Fd socket);
std::unique_ptr<PeerLink> MakeVerbsLink(std::unique_ptr<fabric::VerbsChannel> channel);

}  // namespace farheap::memserver
