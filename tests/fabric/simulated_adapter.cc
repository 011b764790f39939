#include "tests/fabric/simulated_adapter.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <bit>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "common/base/page.h"

#undef ibv_reg_mr

namespace farheap::testing::adapter {
namespace {

int Counter() { return eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC); }

bool CountDown(int fd) {
  eventfd_t one = 0;
  return eventfd_read(fd, &one) == 0;
}

int Failure(int code) {
  errno = code;
  return -1;
}

struct Event : rdma_cm_event {
  std::vector<uint8_t> data;
};

struct EventChannel : rdma_event_channel {
  std::deque<Event> events;
};

struct Id : rdma_cm_id {
  Id* peer = nullptr;
};

struct CompletionChannel : ibv_comp_channel {
  ibv_cq* queue = nullptr;
};

struct CompletionQueue : ibv_cq {
  std::deque<ibv_wc> done;
  bool armed = false;
};

struct Work {
  ibv_send_wr request{};
  ibv_sge local{};
};

struct QueuePair : ibv_qp {
  Id* id = nullptr;
  bool closing = false;
  std::deque<Work> sends;
  std::deque<std::pair<uint64_t, ibv_sge>> receives;
};

struct Region : ibv_mr {
  unsigned access = 0;
};

int PostSend(ibv_qp* queue_pair, ibv_send_wr* request, ibv_send_wr** /*refused*/);
int PostReceive(ibv_qp* queue_pair, ibv_recv_wr* request, ibv_recv_wr** /*refused*/);
int PollQueue(ibv_cq* queue, int most, ibv_wc* into);
int Arm(ibv_cq* queue, int /*solicited*/);

struct Adapter {
  Adapter() { AddDevice(); }

  void AddDevice() {
    ibv_context& context = contexts.emplace_back();
    context.device = &description;
    context.num_comp_vectors = kCompletionVectors;
    context.ops.post_send = PostSend;
    context.ops.post_recv = PostReceive;
    context.ops.poll_cq = PollQueue;
    context.ops.req_notify_cq = Arm;
  }

  std::mutex mutex;
  std::condition_variable released;
  ibv_device description{.transport_type = IBV_TRANSPORT_IB, .name = "simulated"};
  std::deque<ibv_context> contexts;  // The last is the present one.
  std::map<uint16_t, Id*> listeners;
  std::set<Id*> ids;
  std::map<uint32_t, Region> regions;
  std::vector<uint8_t> last_private_data;
  uint32_t last_key = 100;
  uint16_t last_port = 20000;
  size_t most_regions = kRegions;
  size_t held_registrations = 0;
  bool hold_registrations = false;
  Duration registration_delay{};
  bool hold_writes = false;
  bool away = false;
  bool silent = false;
  bool fail_deregistrations = false;
  Counts counts;
};

Adapter& the = *new Adapter;

std::unique_lock<std::mutex> Lock() { return std::unique_lock(the.mutex); }

void Raise(rdma_event_channel* channel, rdma_cm_id* id, rdma_cm_event_type type,
           std::vector<uint8_t> data = {}) {
  static_cast<EventChannel*>(channel)->events.push_back({{.id = id, .event = type}, std::move(data)});
  eventfd_write(channel->fd, 1);
}

void Disconnect(Id& id) {
  if (id.peer == nullptr) return;
  if (!the.silent) Raise(id.peer->channel, id.peer, RDMA_CM_EVENT_DISCONNECTED);
  id.peer = id.peer->peer = nullptr;
}

void Complete(ibv_cq* queue, const ibv_wc& completion) {
  auto& own = *static_cast<CompletionQueue*>(queue);
  own.done.push_back(completion);
  if (std::exchange(own.armed, false)) eventfd_write(queue->channel->fd, 1);
}

bool Reaches(const ibv_qp& queue_pair, uint32_t key, uint64_t address, uint32_t length, unsigned access) {
  const auto found = the.regions.find(key);
  if (found == the.regions.end()) return false;
  const Region& region = found->second;
  const auto start = reinterpret_cast<uintptr_t>(region.addr);
  return region.pd == queue_pair.pd && (region.access & access) == access && address >= start &&
         address + length <= start + region.length;
}

ibv_wc_status Execute(const QueuePair& own, const Work& work) {
  if (own.id->peer == nullptr || own.id->peer->qp == nullptr) return IBV_WC_RETRY_EXC_ERR;
  auto& other = *static_cast<QueuePair*>(own.id->peer->qp);
  const auto& [request, local] = work;
  if (local.length == 0) return IBV_WC_SUCCESS;
  if (!Reaches(own, local.lkey, local.addr, local.length, 0)) return IBV_WC_LOC_PROT_ERR;
  auto* near = reinterpret_cast<void*>(local.addr);
  if (request.opcode == IBV_WR_SEND) {
    if (other.receives.empty()) return IBV_WC_RNR_RETRY_EXC_ERR;
    const auto [id, place] = other.receives.front();
    other.receives.pop_front();
    std::memcpy(reinterpret_cast<void*>(place.addr), near, local.length);
    Complete(other.recv_cq, {.wr_id = id, .byte_len = local.length});
    the.counts.time += std::chrono::microseconds(5);
    return IBV_WC_SUCCESS;
  }
  const bool read = request.opcode == IBV_WR_RDMA_READ;
  const auto [address, key] = request.wr.rdma;
  if (!Reaches(other, key, address, local.length, read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE))
    return IBV_WC_REM_ACCESS_ERR;
  auto* far = reinterpret_cast<void*>(address);
  std::memcpy(read ? near : far, read ? far : near, local.length);
  return IBV_WC_SUCCESS;
}

void Advance(QueuePair& own) {
  for (; !own.sends.empty(); own.sends.pop_front()) {
    const ibv_send_wr& request = own.sends.front().request;
    if (the.silent || (the.hold_writes && request.opcode == IBV_WR_RDMA_WRITE)) return;
    const ibv_wc_status status = Execute(own, own.sends.front());
    if (status != IBV_WC_SUCCESS) Disconnect(*own.id);
    if (status == IBV_WC_SUCCESS && (request.send_flags & IBV_SEND_SIGNALED) == 0) continue;
    Complete(own.send_cq, {.wr_id = request.wr_id, .status = status});
    if (request.opcode != IBV_WR_SEND) ++the.counts.completions;
  }
}

int PostSend(ibv_qp* queue_pair, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
  const auto lock = Lock();
  auto& own = *static_cast<QueuePair*>(queue_pair);
  if (request->opcode != IBV_WR_SEND) ++the.counts.doorbells;
  for (; request != nullptr; request = request->next) {
    own.sends.push_back({*request, request->num_sge > 0 ? *request->sg_list : ibv_sge{}});
    if (request->opcode != IBV_WR_SEND) ++the.counts.work_requests;
  }
  Advance(own);
  return 0;
}

int PostReceive(ibv_qp* queue_pair, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
  const auto lock = Lock();
  static_cast<QueuePair*>(queue_pair)->receives.emplace_back(request->wr_id, *request->sg_list);
  return 0;
}

int PollQueue(ibv_cq* queue, int most, ibv_wc* into) {
  const auto lock = Lock();
  std::deque<ibv_wc>& done = static_cast<CompletionQueue*>(queue)->done;
  int count = 0;
  for (; count < most && !done.empty(); done.pop_front()) into[count++] = done.front();
  return count;
}

int Arm(ibv_cq* queue, int /*solicited*/) {
  const auto lock = Lock();
  static_cast<CompletionQueue*>(queue)->armed = true;
  return 0;
}

}  // namespace

Counts Count() {
  const auto lock = Lock();
  the.counts.regions = the.regions.size();
  return the.counts;
}

std::vector<uint8_t> LastPrivateData() {
  const auto lock = Lock();
  return the.last_private_data;
}

void LimitRegions(size_t regions) {
  const auto lock = Lock();
  the.most_regions = regions;
}

void HoldRegistrations(bool hold) {
  const auto lock = Lock();
  the.hold_registrations = hold;
  the.released.notify_all();
}

void DelayRegistrations(Duration delay) {
  const auto lock = Lock();
  the.registration_delay = delay;
}

size_t HeldRegistrations() {
  const auto lock = Lock();
  return the.held_registrations;
}

void HoldWrites(bool hold) {
  const auto lock = Lock();
  the.hold_writes = hold;
  for (const Id* id : the.ids) {
    if (id->qp != nullptr) Advance(*static_cast<QueuePair*>(id->qp));
  }
}

void Silence(bool silent) {
  const auto lock = Lock();
  the.silent = silent;
  the.released.notify_all();
}

void FailDeregistrations(bool fail) {
  const auto lock = Lock();
  the.fail_deregistrations = fail;
}

void Leave(rdma_cm_event_type event) {
  const auto lock = Lock();
  the.away = true;
  if (event == RDMA_CM_EVENT_DEVICE_REMOVAL) the.AddDevice();
  for (Id* id : the.ids) {
    if (id->peer != nullptr) Raise(id->channel, id, RDMA_CM_EVENT_DISCONNECTED);
    Disconnect(*id);
  }
  for (const auto& [port, id] : std::exchange(the.listeners, {})) Raise(id->channel, id, event);
}

void Return() {
  const auto lock = Lock();
  the.away = false;
}

// The libraries' own headers fix these names, and call the parameters otherwise.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

rdma_event_channel* rdma_create_event_channel() { return new EventChannel{{Counter()}}; }

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  close(channel->fd);
  delete static_cast<EventChannel*>(channel);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const auto lock = Lock();
  if (!CountDown(channel->fd)) return -1;
  std::deque<Event>& events = static_cast<EventChannel*>(channel)->events;
  auto* first = new Event(std::move(events.front()));
  events.pop_front();
  first->param.conn = {first->data.data(), static_cast<uint8_t>(first->data.size())};
  *event = first;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  delete static_cast<Event*>(event);
  return 0;
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* /*context*/,
                   rdma_port_space /*space*/) {
  const auto lock = Lock();
  *id = *the.ids.insert(new Id{{.verbs = &the.contexts.back(), .channel = channel}}).first;
  return 0;
}

// Takes the id's events out of its channel, and raises them on `to` if that is not null.
static void MoveEvents(rdma_cm_id* id, rdma_event_channel* to) {
  std::erase_if(static_cast<EventChannel*>(id->channel)->events, [&](const Event& event) {
    if (event.id == id && to != nullptr) Raise(to, id, event.event);
    return event.id == id && CountDown(id->channel->fd);
  });
  id->channel = to;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  const auto lock = Lock();
  MoveEvents(id, channel);
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  const auto lock = Lock();
  auto* own = static_cast<Id*>(id);
  // The requests that a listener has not taken are refused.
  for (const Event& event : static_cast<EventChannel*>(id->channel)->events) {
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST && id->route.addr.src_sin.sin_port != 0)
      Disconnect(*static_cast<Id*>(event.id));
  }
  Disconnect(*own);
  MoveEvents(id, nullptr);
  std::erase_if(the.listeners, [&](const auto& each) { return each.second == own; });
  the.ids.erase(own);
  delete own;
  return 0;
}

int rdma_set_option(rdma_cm_id* /*id*/, int /*level*/, int /*name*/, void* /*value*/, size_t /*size*/) {
  return 0;
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  const auto lock = Lock();
  if (the.away) return Failure(ENODEV);
  sockaddr_in& own = id->route.addr.src_sin;
  std::memcpy(&own, address, sizeof own);
  if (own.sin_port == 0) own.sin_port = ++the.last_port;
  return 0;
}

int rdma_listen(rdma_cm_id* id, int /*backlog*/) {
  const auto lock = Lock();
  return the.listeners.emplace(id->route.addr.src_sin.sin_port, static_cast<Id*>(id)).second
             ? 0
             : Failure(EADDRINUSE);
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* /*source*/, sockaddr* address, int /*timeout*/) {
  const auto lock = Lock();
  std::memcpy(&id->route.addr.dst_sin, address, sizeof(sockaddr_in));
  Raise(id->channel, id, RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout*/) {
  const auto lock = Lock();
  Raise(id->channel, id, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  auto lock = Lock();
  ++the.counts.dials_under_way;
  the.released.wait(lock, [] { return !the.silent; });
  --the.counts.dials_under_way;
  const auto listener = the.listeners.find(id->route.addr.dst_sin.sin_port);
  if (listener == the.listeners.end()) {
    Raise(id->channel, id, RDMA_CM_EVENT_REJECTED);
    return 0;
  }
  Id* other =
      *the.ids.insert(new Id{{.verbs = &the.contexts.back(), .channel = listener->second->channel}}).first;
  other->peer = static_cast<Id*>(id);
  other->peer->peer = other;
  // InfiniBand pads it with zeros.
  const auto* data = static_cast<const uint8_t*>(parameters->private_data);
  the.last_private_data.assign(data, data + parameters->private_data_len);
  the.last_private_data.resize(56);
  Raise(other->channel, other, RDMA_CM_EVENT_CONNECT_REQUEST, the.last_private_data);
  return 0;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* /*parameters*/) {
  const auto lock = Lock();
  Id* other = static_cast<Id*>(id)->peer;
  if (other == nullptr) return Failure(EINVAL);
  Raise(other->channel, other, RDMA_CM_EVENT_ESTABLISHED);
  the.counts.time += std::chrono::milliseconds(5);
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  const auto lock = Lock();
  auto& queue_pair = *static_cast<QueuePair*>(id->qp);
  queue_pair.closing = the.silent && queue_pair.state != IBV_QPS_ERR;
  Disconnect(*static_cast<Id*>(id));
  return 0;
}

int ibv_modify_qp(ibv_qp* queue_pair, ibv_qp_attr* wanted, int /*mask*/) {
  const auto lock = Lock();
  queue_pair->state = wanted->qp_state;
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const auto lock = Lock();
  the.counts.queue_bytes += std::bit_ceil(wanted->cap.max_send_wr * size_t{256});
  id->qp = new QueuePair{
      {.context = id->verbs, .pd = domain, .send_cq = wanted->send_cq, .recv_cq = wanted->recv_cq},
      static_cast<Id*>(id)};
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  const auto lock = Lock();
  if (static_cast<QueuePair*>(id->qp)->closing) the.counts.time += std::chrono::minutes(1);
  delete static_cast<QueuePair*>(std::exchange(id->qp, nullptr));
}

ibv_context** rdma_get_devices(int* /*count*/) {
  const auto lock = Lock();
  return new ibv_context*[2]{&the.contexts.back(), nullptr};
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

int ibv_query_device(ibv_context* /*device*/, ibv_device_attr* limits) {
  *limits = {.max_qp_wr = 16384,
             .max_cqe = 65536,
             .max_mr = kRegions,
             .max_qp_rd_atom = 16,
             .max_qp_init_rd_atom = 16};
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* device) { return new ibv_pd{device}; }

int ibv_dealloc_pd(ibv_pd* domain) {
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t length, uint64_t /*iova*/, unsigned access) {
  auto lock = Lock();
  const bool slabs = (access & IBV_ACCESS_REMOTE_READ) != 0;
  if (slabs) {
    ++the.held_registrations;
    the.released.wait(lock, [] { return !the.hold_registrations; });
    the.released.wait_for(lock, the.registration_delay, [] { return the.registration_delay == Duration(); });
    --the.held_registrations;
  }
  if (the.regions.size() >= the.most_regions) {
    errno = ENOMEM;
    return nullptr;
  }
  the.counts.time += std::chrono::microseconds(100'000 * length / kGiB);
  if (slabs) ++the.counts.slab_registrations;
  if (length >= kMiB && (access & IBV_ACCESS_RELAXED_ORDERING) == 0) ++the.counts.strictly_ordered;
  const uint32_t key = ++the.last_key;
  return &(the.regions[key] = {{domain->context, domain, start, length, 0, key, key}, access});
}

ibv_mr* ibv_reg_mr(ibv_pd* domain, void* start, size_t length, int access) {
  return ibv_reg_mr_iova2(domain, start, length, 0, static_cast<unsigned>(access));
}

int ibv_dereg_mr(ibv_mr* region) {
  const auto lock = Lock();
  the.regions.erase(uint32_t{region->lkey});
  return the.fail_deregistrations ? EIO : 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* device) {
  return new CompletionChannel{{device, Counter()}};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  close(channel->fd);
  delete static_cast<CompletionChannel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* device, int entries, void* /*context*/, ibv_comp_channel* channel,
                      int vector) {
  const auto lock = Lock();
  the.counts.vectors.insert(vector);
  the.counts.queue_bytes += std::bit_ceil(static_cast<size_t>(entries) + 1) * 64;
  return static_cast<CompletionChannel*>(channel)->queue =
             new CompletionQueue{{.context = device, .channel = channel}};
}

int ibv_destroy_cq(ibv_cq* queue) {
  delete static_cast<CompletionQueue*>(queue);
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** /*context*/) {
  *queue = static_cast<CompletionChannel*>(channel)->queue;
  return CountDown(channel->fd) ? 0 : -1;
}

void ibv_ack_cq_events(ibv_cq* /*queue*/, unsigned /*count*/) {}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace farheap::testing::adapter
