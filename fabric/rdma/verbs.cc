#include "fabric/rdma/verbs.h"

#include <fcntl.h>

#include "common/base/format.h"

namespace farheap::fabric::verbs {

Error NoDevice(const std::string& which) {
  return {Format("no RDMA device {}; see 'rdma link' and 'farheap doctor', or use tcp://", which), ENODEV};
}

Result<EventChannel> CreateEventChannel() {
  EventChannel channel(rdma_create_event_channel());
  if (!channel) {
    if (errno == ENODEV || errno == ENOENT || errno == ENOSYS) return NoDevice("is present");
    return Error{SystemError("cannot open /dev/infiniband/rdma_cm", errno, "see 'farheap doctor'").message,
                 EIO};
  }
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  return channel;
}

Result<Endpoint> CreateEndpoint() {
  Result<EventChannel> events = CreateEventChannel();
  if (!events) return events.error();
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(events->get(), &id, nullptr, RDMA_PS_TCP) != 0)
    return SystemError("cannot create an RDMA endpoint");
  return Endpoint{std::move(*events), Id(id)};
}

std::optional<Event> NextEvent(rdma_event_channel& channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(&channel, &event) != 0) return std::nullopt;
  const Event copy{event->event, event->status, event->id, event->param.conn};
  rdma_ack_cm_event(event);
  return copy;
}

Result<Domain> CreateDomain(ibv_context* device) {
  ibv_pd* domain = ibv_alloc_pd(device);
  if (domain == nullptr) return SystemError("cannot create an RDMA protection domain");
  return Domain(domain, ibv_dealloc_pd);
}

Result<Region> Register(ibv_pd& domain, std::span<std::byte> bytes, unsigned access) {
  Region region(ibv_reg_mr(&domain, bytes.data(), bytes.size(), access));
  if (!region) {
    const int code = errno;
    return SystemError(Format("cannot register {} bytes for RDMA", bytes.size()), code,
                       "raise the memlock limit (ulimit -l, or LimitMEMLOCK= under systemd)");
  }
  return region;
}

}  // namespace farheap::fabric::verbs
