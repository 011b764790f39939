#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/base/destroy.h"
#include "common/base/result.h"

// Owners for the objects of libibverbs and librdmacm.
namespace farheap::fabric::verbs {

using EventChannel = std::unique_ptr<rdma_event_channel, Destroy<rdma_destroy_event_channel>>;
using Id = std::unique_ptr<rdma_cm_id, Destroy<rdma_destroy_id>>;
using CompletionChannel = std::unique_ptr<ibv_comp_channel, Destroy<ibv_destroy_comp_channel>>;
using CompletionQueue = std::unique_ptr<ibv_cq, Destroy<ibv_destroy_cq>>;
using QueuePair = std::unique_ptr<rdma_cm_id, Destroy<rdma_destroy_qp>>;  // librdmacm keeps it in the id.
using Region = std::unique_ptr<ibv_mr, Destroy<ibv_dereg_mr>>;
using DeviceList = std::unique_ptr<ibv_context*, Destroy<rdma_free_devices>>;  // It ends with null.
using Domain = std::shared_ptr<ibv_pd>;

// A connection-manager id, and a non-blocking channel for its events alone.
struct Endpoint {
  EventChannel events;
  Id id;
};

// A copy of an event, which has been acknowledged.
struct Event {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  rdma_conn_param asked;
  std::vector<uint8_t> private_data;  // Of a request to connect.
};

Result<EventChannel> CreateEventChannel();
Result<Id> CreateId(rdma_event_channel& events);
Result<Endpoint> CreateEndpoint();
std::optional<Event> NextEvent(rdma_event_channel& channel);

Result<Domain> CreateDomain(ibv_context* device);
Result<Region> Register(ibv_pd& domain, std::span<std::byte> bytes, unsigned access);

// Nothing on a host with one node.
std::optional<unsigned> NumaNode(const ibv_context& device);

Error NoDevice(const std::string& which);

}  // namespace farheap::fabric::verbs
