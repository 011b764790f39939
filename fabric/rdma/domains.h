#pragma once

#include <atomic>

#include "fabric/rdma/verbs.h"
#include "fabric/wire/handshake.h"

// Which protection domain a connection gets.
//
// A server needs the domain for a queue pair before any handshake can say whose that is. So each request to
// connect carries a ticket, and tickets from one chain lead to one domain. A ticket says nothing about the
// next, and stops working once it or a later one has been used. So seeing it on the wire is of little use.
namespace farheap::fabric {

// All zeros is no ticket, and gets a domain of its own.
struct Ticket {
  wire::Nonce chain{};
  wire::Nonce link{};  // Its hash is the link of the ticket before it.
  uint32_t number = 0;
};

// The tickets of one session. Any thread may take one.
class TicketChain {
 public:
  // The ticket after so many starts a new chain.
  static constexpr uint32_t kLength = 8192;

  Ticket Next();

 private:
  const wire::Nonce secret_ = wire::RandomNonce();
  std::atomic<uint64_t> taken_ = 0;
};

Result<verbs::Domain> ServerDomain(ibv_context* device, const Ticket& ticket);

// A process's connections through one device share a domain, so buffers are pinned once.
Result<verbs::Domain> ClientDomain(ibv_context* device);

}  // namespace farheap::fabric
