#pragma once

#include <memory>

#include "common/base/clock.h"
#include "common/net/address.h"
#include "fabric/options.h"
#include "fabric/rdma/verbs.h"
#include "fabric/rdma/verbs_channel.h"

// Setting up RDMA connections through librdmacm, which is the same for RoCE, iWARP and InfiniBand.
namespace farheap::fabric {

// A process's connections through one device share a protection domain, so buffers are pinned once.
Result<std::unique_ptr<VerbsChannel>> ConnectVerbs(const Address& address, const ConnectOptions& options,
                                                   Time deadline);

class VerbsListener {
 public:
  static Result<VerbsListener> Listen(Address address);

  // Readable when somebody waits to be accepted.
  int fd() const { return endpoint_.events->fd; }
  Address address() const { return Address(rdma_get_local_addr(endpoint_.id.get())); }
  // Null if nobody waits. Each connection gets a protection domain of its own. After ENXIO nobody will come.
  Result<std::unique_ptr<VerbsChannel>> Accept();

 private:
  explicit VerbsListener(verbs::Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  verbs::Endpoint endpoint_;
};

}  // namespace farheap::fabric
