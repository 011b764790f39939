#include "fabric/rdma/verbs_setup.h"

#include <algorithm>
#include <cstring>

#include "common/net/socket.h"
#include "fabric/rdma/overdue_dials.h"

namespace farheap::fabric {
namespace {

// mlx5 gives each entry of a send queue 256 bytes, and rounds the queue up to a power of two. That memory
// counts against the memlock limit, so the queue has 128 entries, messages included.
constexpr uint32_t kClientTransfers = 128 - VerbsChannel::kSlots;
constexpr uint32_t kServerTransfers = 2;  // It only probes.
constexpr int kReadsInFlight = 16;
constexpr int kBacklog = 1024;

// The kernel resends a lost connection request only after more than four seconds, so we dial again sooner.
constexpr Duration kFirstWait = std::chrono::milliseconds(1250);

// A try lasts 4.096 us * 2^15 = 134 ms, so a dead peer is noticed in about a second. For a receiver
// that is not ready, seven retries would mean "for ever".
constexpr uint8_t kAckTimeout = 15;
constexpr uint8_t kRetries = 6;

int SetOption(rdma_cm_id& id, int name, uint8_t value) {
  return rdma_set_option(&id, RDMA_OPTION_ID, name, &value, sizeof value);
}

rdma_conn_param Parameters(int reads_served, int reads_started) {
  return {.responder_resources = static_cast<uint8_t>(reads_served),
          .initiator_depth = static_cast<uint8_t>(reads_started),
          .retry_count = kRetries,
          .rnr_retry_count = kRetries};
}

Error Unreachable(int code) {
  if (code == ENODEV) return verbs::NoDevice("leads to that address");
  return SystemReason(code);
}

Status Expect(rdma_event_channel& channel, rdma_cm_event_type expected, Time deadline) {
  std::optional<verbs::Event> event;
  while (!(event = verbs::NextEvent(channel))) {
    if (Status ready = WaitFor(channel.fd, EPOLLIN, deadline); !ready) return ready;
  }
  if (event->type == expected) return {};
  if (event->type == RDMA_CM_EVENT_REJECTED) return SystemReason(ECONNREFUSED);
  return Unreachable(event->status < 0 ? -event->status : EHOSTUNREACH);
}

Status FindRoute(const verbs::Endpoint& endpoint, Address address, const ConnectOptions& options,
                 Time deadline) {
  Result<std::optional<Address>> source = SourceAddress(options.source_address);
  if (!source) return source.error();
  rdma_cm_id& id = *endpoint.id;
  const auto milliseconds = static_cast<int>(
      std::clamp<int64_t>((deadline - Clock::now()) / std::chrono::milliseconds(1), 1, 60'000));
  if (options.traffic_class && SetOption(id, RDMA_OPTION_ID_TOS, *options.traffic_class) != 0) {
    return SystemError("cannot set the traffic class");
  }
  if (rdma_resolve_addr(&id, *source ? (*source)->get() : nullptr, address.get(), milliseconds) != 0)
    return Unreachable(errno);
  if (Status resolved = Expect(*endpoint.events, RDMA_CM_EVENT_ADDR_RESOLVED, deadline); !resolved)
    return resolved;
  if (rdma_resolve_route(&id, milliseconds) != 0) return Unreachable(errno);
  return Expect(*endpoint.events, RDMA_CM_EVENT_ROUTE_RESOLVED, deadline);
}

Result<std::unique_ptr<VerbsChannel>> Connect(std::unique_ptr<VerbsChannel> channel, Ticket ticket,
                                              Duration wait, Time deadline) {
  // An iWARP responder may open with one READ.
  rdma_conn_param parameters = Parameters(1, std::min(kReadsInFlight, channel->limits().max_qp_init_rd_atom));
  parameters.private_data = &ticket;
  parameters.private_data_len = sizeof ticket;
  const Status up =
      rdma_connect(&channel->id(), &parameters) != 0
          ? Unreachable(errno)
          : Expect(channel->events(), RDMA_CM_EVENT_ESTABLISHED, std::min(Clock::now() + wait, deadline));
  if (up) return channel;
  channel.reset();
  return up.error();
}

Result<std::unique_ptr<VerbsChannel>> TryToConnect(const Address& address, const ConnectOptions& options,
                                                   const std::function<Ticket()>& next_ticket, Duration wait,
                                                   Time deadline) {
  if (HasRecentOverdueDial(address.Host())) return SystemReason(ETIMEDOUT);
  Result<verbs::Endpoint> endpoint = verbs::CreateEndpoint();
  if (!endpoint) return endpoint.error();
  if (const Status routed = FindRoute(*endpoint, address, options, deadline); !routed) return routed.error();
  // iWARP has no such timer, and refuses it.
  SetOption(*endpoint->id, RDMA_OPTION_ID_ACK_TIMEOUT, kAckTimeout);
  Result<verbs::Domain> domain = ClientDomain(endpoint->id->verbs);
  if (!domain) return domain.error();
  Result<std::unique_ptr<VerbsChannel>> made =
      VerbsChannel::Create(std::move(*endpoint), std::move(*domain), kClientTransfers);
  if (!made) return made;
  // Over iWARP, both rdma_connect and giving up can take minutes when the path is silent.
  const auto connect = [channel = std::make_shared<Result<std::unique_ptr<VerbsChannel>>>(std::move(made)),
                        ticket = next_ticket(), wait,
                        deadline] { return Connect(std::move(**channel), ticket, wait, deadline); };
  return DialWithDeadline(address.Host(), connect, deadline);
}

}  // namespace

Result<std::unique_ptr<VerbsChannel>> ConnectVerbs(const Address& address, const ConnectOptions& options,
                                                   const std::function<Ticket()>& next_ticket,
                                                   Time deadline) {
  for (Duration wait = kFirstWait;; wait *= 3) {
    Result<std::unique_ptr<VerbsChannel>> channel =
        TryToConnect(address, options, next_ticket, wait, deadline);
    if (channel || channel.error().code != ETIMEDOUT || Clock::now() >= deadline || wait > options.timeout)
      return channel;
  }
}

Result<VerbsListener> VerbsListener::Listen(const Address& address) {
  Result<verbs::EventChannel> events = verbs::CreateEventChannel();
  if (!events) return events.error();
  VerbsListener listener(std::move(*events), address);
  if (const Status bound = listener.Bind(); !bound) return bound.error();
  return listener;
}

Status VerbsListener::Bind() {
  Result<verbs::Id> id = verbs::CreateId(*endpoint_.events);
  if (!id) return id.error();
  if (rdma_bind_addr(id->get(), address_.get()) != 0)
    return errno == ENODEV ? verbs::NoDevice("has that address") : SystemReason();
  if (rdma_listen(id->get(), kBacklog) != 0) return SystemReason();
  address_ = Address(rdma_get_local_addr(id->get()));
  endpoint_.id = std::move(*id);
  return {};
}

std::vector<VerbsListener::Device> VerbsListener::Devices() const {
  std::vector<Device> devices;
  const verbs::DeviceList all(rdma_get_devices(nullptr));
  for (ibv_context* const* each = all.get(); each != nullptr && *each != nullptr; ++each) {
    ibv_device_attr limits{};
    if ((endpoint_.id->verbs == nullptr || endpoint_.id->verbs == *each) &&
        ibv_query_device(*each, &limits) == 0)
      devices.push_back({static_cast<uint32_t>(limits.max_mr), verbs::NumaNode(**each)});
  }
  return devices;
}

Result<std::unique_ptr<VerbsChannel>> VerbsListener::Accept() {
  const std::optional<verbs::Event> event = verbs::NextEvent(*endpoint_.events);
  if (event && (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL || event->type == RDMA_CM_EVENT_ADDR_CHANGE)) {
    endpoint_.id.reset();
    return Error{event->type == RDMA_CM_EVENT_ADDR_CHANGE ? "its address has moved to another port"
                                                          : "its RDMA device was removed",
                 ENXIO};
  }
  if (!event || event->type != RDMA_CM_EVENT_CONNECT_REQUEST) return std::unique_ptr<VerbsChannel>();
  // Destroying an id that was not accepted rejects it.
  verbs::Endpoint endpoint{.id = verbs::Id(event->id)};
  Result<verbs::EventChannel> events = verbs::CreateEventChannel();
  if (!events) return events.error();
  endpoint.events = std::move(*events);
  if (rdma_migrate_id(event->id, endpoint.events.get()) != 0) return SystemReason();
  // Before it is accepted, an event can only say that the caller has given up.
  if (verbs::NextEvent(*endpoint.events)) return std::unique_ptr<VerbsChannel>();
  SetOption(*event->id, RDMA_OPTION_ID_ACK_TIMEOUT, kAckTimeout);
  Ticket ticket;
  if (event->private_data.size() >= sizeof ticket)
    std::memcpy(static_cast<void*>(&ticket), event->private_data.data(), sizeof ticket);
  Result<verbs::Domain> domain = ServerDomain(event->id->verbs, ticket);
  if (!domain) return domain.error();
  Result<std::unique_ptr<VerbsChannel>> made =
      VerbsChannel::Create(std::move(endpoint), std::move(*domain), kServerTransfers);
  if (!made) return made;
  rdma_conn_param parameters = Parameters(std::min(kReadsInFlight, (*made)->limits().max_qp_rd_atom),
                                          std::min<int>(1, event->asked.initiator_depth));
  if (rdma_accept(event->id, &parameters) != 0) return SystemReason();
  return made;
}

}  // namespace farheap::fabric
