#include "fabric/rdma/verbs_channel.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace farheap::fabric {
namespace {

// These mark the work request ids of receives and of messages; those of chains count up from one.
constexpr uint64_t kReceiveBit = uint64_t{1} << 63;
constexpr uint64_t kMessageBit = uint64_t{1} << 62;

// More answers than this can wait only if the other side ignores the limit on open requests.
constexpr size_t kMaxOutbox = 256;

// Spreads the interrupts of this process, and of the processes on this host, over the device's vectors.
int NextVector(const ibv_context& device) {
  static std::atomic<unsigned> next = getpid();
  return static_cast<int>(next++ % std::max(device.num_comp_vectors, 1));
}

}  // namespace

VerbsChannel::VerbsChannel(verbs::Endpoint endpoint, verbs::Domain domain, Poller poller)
    : endpoint_(std::move(endpoint)), domain_(std::move(domain)), poller_(std::move(poller)) {}

VerbsChannel::~VerbsChannel() {
  if (!queue_pair_) return;
  // On iWARP rdma_disconnect is a graceful close. If the other side is silent, destroying the queue pair then
  // waits for it, up to a minute on cxgb4.
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  if (!finished_) ibv_modify_qp(id().qp, &failed, IBV_QP_STATE);
  rdma_disconnect(&id());
}

Result<std::unique_ptr<VerbsChannel>> VerbsChannel::Create(verbs::Endpoint endpoint, verbs::Domain domain,
                                                           uint32_t transfers) {
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  std::unique_ptr<VerbsChannel> channel(
      new VerbsChannel(std::move(endpoint), std::move(domain), std::move(*poller)));
  Status status = channel->CreateQueues(transfers);
  if (status) status = channel->CreateSlots();
  if (status) status = channel->poller_.Add(channel->events().fd);
  if (status) status = channel->poller_.Add(channel->completion_channel_->fd);
  if (!status) return status.error();
  return channel;
}

Status VerbsChannel::CreateQueues(uint32_t transfers) {
  ibv_context* device = id().verbs;
  if (const int code = ibv_query_device(device, &limits_); code != 0)
    return SystemError("cannot query the RDMA device", code);
  const int slots = kSlots;
  const int depth =
      std::min({static_cast<int>(transfers) + slots, limits_.max_qp_wr, limits_.max_cqe - slots});
  if (depth < slots + 2) return Error{"the RDMA device's queues are too short; use tcp://", ENODEV};
  transfer_depth_ = depth - slots;

  completion_channel_.reset(ibv_create_comp_channel(device));
  if (completion_channel_)
    completions_.reset(
        ibv_create_cq(device, depth + slots, nullptr, completion_channel_.get(), NextVector(*device)));
  if (!completions_) return SystemError("cannot create an RDMA completion queue", errno, "check 'ulimit -l'");
  fcntl(completion_channel_->fd, F_SETFL, O_NONBLOCK);
  armed_ = ibv_req_notify_cq(completions_.get(), 0) == 0;

  ibv_qp_init_attr wanted{.send_cq = completions_.get(),
                          .recv_cq = completions_.get(),
                          .cap = {.max_send_wr = static_cast<uint32_t>(depth),
                                  .max_recv_wr = kSlots,
                                  .max_send_sge = 1,
                                  .max_recv_sge = 1},
                          .qp_type = IBV_QPT_RC};
  if (rdma_create_qp(&id(), domain_.get(), &wanted) != 0) {
    return SystemError("cannot create an RDMA queue pair", errno, "check 'ulimit -l'");
  }
  queue_pair_.reset(&id());
  return {};
}

Status VerbsChannel::CreateSlots() {
  Result<Mapping> slots = Mapping::Anonymous(2 * kSlots * wire::kMaxFrameBytes);
  if (!slots) return slots.error();
  slots_ = std::move(*slots);
  Result<verbs::Region> region = verbs::Register(*domain_, slots_.bytes(), IBV_ACCESS_LOCAL_WRITE);
  if (!region) return region.error();
  slots_region_ = std::move(*region);
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (Status posted = PostReceive(slot); !posted) return posted;
  }
  return {};
}

ibv_sge VerbsChannel::Describe(size_t slot, size_t size) const {
  return {reinterpret_cast<uintptr_t>(Slot(slot)), static_cast<uint32_t>(size), slots_region_->lkey};
}

Status VerbsChannel::PostReceive(size_t slot) {
  ibv_sge piece = Describe(slot, wire::kMaxFrameBytes);
  ibv_recv_wr request{.wr_id = kReceiveBit | slot, .sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int code = ibv_post_recv(id().qp, &request, &refused); code != 0) {
    return SystemError("cannot post an RDMA receive", code);
  }
  return {};
}

size_t VerbsChannel::free_requests() const {
  return transfer_depth_ - std::min<size_t>(transfer_depth_, posted_ - retired_);
}

Status VerbsChannel::Post(std::span<ibv_send_wr> chain) {
  for (ibv_send_wr& request : chain) {
    request.wr_id = ++posted_;
    request.next = &request + 1;
  }
  chain.back().next = nullptr;
  chain.back().send_flags |= IBV_SEND_SIGNALED;
  return PostSend(chain.front());
}

Status VerbsChannel::PostSend(ibv_send_wr& first) const {
  ibv_send_wr* refused = nullptr;
  if (const int code = ibv_post_send(id().qp, &first, &refused); code != 0) {
    return SystemError("cannot post an RDMA request", code);
  }
  return {};
}

Status VerbsChannel::Probe() {
  if (!idle()) return {};
  // An empty WRITE needs no valid key, but some iWARP adapters refuse key zero.
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {.rkey = 1}}};
  return Post({&request, 1});
}

Status VerbsChannel::Flush() {
  while (!outbox_.empty() && messages_posted_ - messages_retired_ < kSlots) {
    const size_t turn = messages_posted_++ % kSlots;
    const wire::Frame frame = outbox_.Pop();
    std::memcpy(Slot(kSlots + turn), frame.storage.data(), frame.size);
    ibv_sge piece = Describe(kSlots + turn, frame.size);
    ibv_send_wr request{.wr_id = kMessageBit,
                        .sg_list = &piece,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED};
    if (Status posted = PostSend(request); !posted) return posted;
  }
  if (outbox_.size() > kMaxOutbox) return UnexpectedMessage();
  return {};
}

Status VerbsChannel::Reap() {
  std::array<ibv_wc, 16> batch;
  int count = 0;
  do {
    count = ibv_poll_cq(completions_.get(), batch.size(), batch.data());
    if (count < 0) return Error{"the RDMA completion queue failed", EIO};
    for (const ibv_wc& done : std::span(batch).first(count)) {
      if (done.status == IBV_WC_WR_FLUSH_ERR) return Error{"the RDMA connection was closed", ECONNRESET};
      if (done.status != IBV_WC_SUCCESS)
        return Error{std::string("RDMA failed: ") + ibv_wc_status_str(done.status), EIO};
      if ((done.wr_id & kReceiveBit) != 0) {
        arrivals_.Push({done.wr_id & ~kReceiveBit, done.byte_len});
      } else if (done.wr_id == kMessageBit) {
        ++messages_retired_;
      } else {
        retired_ = done.wr_id;
      }
    }
  } while (count == batch.size());
  return {};
}

Status VerbsChannel::Fill() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(completion_channel_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    armed_ = false;
  }
  if (!armed_) armed_ = ibv_req_notify_cq(completions_.get(), 0) == 0;

  bool closed = !armed_;
  while (const std::optional<verbs::Event> event = verbs::NextEvent(events())) {
    closed |= event->type != RDMA_CM_EVENT_ESTABLISHED && event->type != RDMA_CM_EVENT_ADDR_CHANGE;
  }
  // After arming, or a completion in between would wake nobody.
  Status reaped = Reap();
  if (reaped && closed) return Error{"the other side closed the connection", ECONNRESET};
  return reaped;
}

Result<std::optional<wire::Message>> VerbsChannel::Receive() {
  if (arrivals_.empty()) return std::optional<wire::Message>();
  const Arrival arrival = arrivals_.Pop();
  std::span<const std::byte> bytes(Slot(arrival.slot), arrival.size);
  Result<std::optional<wire::Message>> message = codec().Decode(bytes);
  if (message && (!*message || !bytes.empty())) return UnexpectedMessage();
  // This fails only on a broken queue pair, which Fill reports; the message, perhaps a Goodbye, still counts.
  static_cast<void>(PostReceive(arrival.slot));
  return message;
}

void VerbsChannel::Linger(Time deadline) {
  while (Fill() && Flush() && !idle() && WaitFor(fd(), EPOLLIN, deadline)) {
  }
  finished_ = idle() && outbox_.empty();
}

}  // namespace farheap::fabric
