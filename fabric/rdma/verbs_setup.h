#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/base/clock.h"
#include "common/net/address.h"
#include "fabric/options.h"
#include "fabric/rdma/domains.h"
#include "fabric/rdma/verbs.h"
#include "fabric/rdma/verbs_channel.h"

// Setting up RDMA connections through librdmacm, which is the same for RoCE, iWARP and InfiniBand.
namespace farheap::fabric {

// Each request to connect takes a ticket.
Result<std::unique_ptr<VerbsChannel>> ConnectVerbs(const Address& address, const ConnectOptions& options,
                                                   const std::function<Ticket()>& next_ticket, Time deadline);

class VerbsListener {
 public:
  struct Device {
    size_t regions = 0;
    std::optional<unsigned> numa_node;
  };

  static Result<VerbsListener> Listen(const Address& address);

  // Readable when somebody waits to be accepted.
  int fd() const { return endpoint_.events->fd; }
  const Address& address() const { return address_; }
  // The devices that clients can come through: one, or all for a wildcard address.
  std::vector<Device> Devices() const;

  // Null if nobody waits, or the caller has given up. Fails with ENXIO when the address has left its device.
  Result<std::unique_ptr<VerbsChannel>> Accept();
  // False from that failure until Bind succeeds.
  bool bound() const { return endpoint_.id != nullptr; }
  Status Bind();

 private:
  VerbsListener(verbs::EventChannel events, const Address& address)
      : endpoint_{std::move(events)}, address_(address) {}

  verbs::Endpoint endpoint_;
  Address address_;
};

}  // namespace farheap::fabric
