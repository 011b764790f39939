#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "fabric/link/silence_timer.h"
#include "fabric/link/transport.h"
#include "fabric/rdma/verbs_channel.h"

namespace farheap::fabric {
namespace {

// Bounds what a demand read competes with on the wire: 20 us at 100 Gb/s.
constexpr size_t kBulkWindowBytes = 256 * kKiB;
// Half the window, so that one chain is on the wire while the next is posted.
constexpr size_t kChainBytes = kBulkWindowBytes / 2;
constexpr size_t kChainLength = 32;

// The caller's buffers, registered in one protection domain.
struct Buffers {
  verbs::Domain domain;
  verbs::Region region;
  // iWARP's sink for the READs that confirm WRITEs.
  std::byte scratch{};
  verbs::Region scratch_region;
};

// Registers `bytes` once for all connections of a domain, since each registration counts against memlock.
Result<std::shared_ptr<Buffers>> RegisterOnce(const verbs::Domain& domain, std::span<std::byte> bytes,
                                              bool iwarp) {
  static auto& known = *new std::vector<std::weak_ptr<Buffers>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::erase_if(known, [](const auto& each) { return each.expired(); });
  for (const auto& each : known) {
    std::shared_ptr<Buffers> buffers = each.lock();
    const ibv_mr* region = buffers ? buffers->region.get() : nullptr;
    if (region != nullptr && region->pd == domain.get() && region->addr == bytes.data() &&
        region->length == bytes.size())
      return buffers;
  }
  // iWARP delivers a READ's answer as a remote write.
  // The order in which bytes land does not matter, as they are used only after their completion.
  const unsigned access =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING | (iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
  // A job's seccomp filter may kill for mbind.
  if (const std::optional<unsigned> node = verbs::NumaNode(*domain->context);
      node && prctl(PR_GET_SECCOMP) == 0)
    PreferNumaNode(bytes, *node);
  auto buffers = std::make_shared<Buffers>();
  buffers->domain = domain;
  Result<verbs::Region> region = verbs::Register(*domain, bytes, access);
  if (!region) return region.error();
  buffers->region = std::move(*region);
  region = verbs::Register(*domain, {&buffers->scratch, 1}, access);
  if (!region) return region.error();
  buffers->scratch_region = std::move(*region);
  known.push_back(buffers);
  return buffers;
}

struct Request {
  Transfer transfer;
  uint64_t remote_address = 0;
  uint32_t remote_key = 0;
  uint64_t retired_at = 0;  // Set when it is posted.
};

// Work requests that are posted in one call.
class WorkChain {
 public:
  size_t size() const { return size_; }
  std::span<ibv_send_wr> requests() { return std::span(requests_).first(size_); }

  // Lengthens the last work request instead, if this one continues it on both sides.
  void Add(ibv_wr_opcode opcode, ibv_sge local, uint64_t remote_address, uint32_t remote_key) {
    if (size_ > 0) {
      const ibv_send_wr& last = requests_[size_ - 1];
      ibv_sge& piece = pieces_[size_ - 1];
      if (last.opcode == opcode && last.wr.rdma.rkey == remote_key &&
          piece.addr + piece.length == local.addr &&
          last.wr.rdma.remote_addr + piece.length == remote_address) {
        piece.length += local.length;
        return;
      }
    }
    pieces_[size_] = local;
    requests_[size_] = {.sg_list = &pieces_[size_],
                        .num_sge = 1,
                        .opcode = opcode,
                        .wr = {.rdma = {remote_address, remote_key}}};
    ++size_;
  }

 private:
  std::array<ibv_send_wr, kChainLength> requests_;
  std::array<ibv_sge, kChainLength> pieces_;
  size_t size_ = 0;
};

// One queue pair, with at most `window` bytes of transfers posted.
class VerbsLane {
 public:
  VerbsLane(std::unique_ptr<VerbsChannel> channel, std::shared_ptr<Buffers> buffers, bool iwarp,
            Duration silence, size_t window)
      : buffers_(std::move(buffers)),
        channel_(std::move(channel)),
        iwarp_(iwarp),
        window_(window),
        silence_(silence) {}

  VerbsChannel& channel() { return *channel_; }
  std::optional<Time> deadline() const { return silence_.deadline(); }

  void Start(const Transfer& transfer, const SlabAccess& slab) {
    waiting_.Push({transfer, slab.address + transfer.remote.offset, slab.remote_key});
  }

  Status Advance(Time now, bool listen, Inbox& inbox) {
    Status status = listen ? channel_->Fill() : channel_->Reap();
    if (!status) return status;
    while (!in_flight_.empty() && in_flight_.front().retired_at <= channel_->retired()) {
      const Transfer transfer = in_flight_.Pop().transfer;
      posted_bytes_ -= transfer.local.size();
      inbox.completions.Push(transfer.completion());
    }
    while (status && !waiting_.empty() && posted_bytes_ < window_ && channel_->free_requests() > 1)
      status = PostChain();
    if (status) status = channel_->Flush();
    if (status && silence_.Expired(now, !channel_->idle(), channel_->progress())) return silence_.error();
    return status;
  }

 private:
  Status PostChain() {
    const size_t length =
        std::min(channel_->free_requests(), kChainLength) - 1;  // One is kept for a confirming READ.
    const size_t first = in_flight_.size();
    WorkChain chain;
    for (size_t bytes = 0; !waiting_.empty() && chain.size() < length && bytes < kChainBytes;) {
      const Request request = waiting_.Pop();
      const std::span<std::byte> local = request.transfer.local;
      chain.Add(request.transfer.is_read() ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                Describe(local, *buffers_->region), request.remote_address, request.remote_key);
      bytes += local.size();
      posted_bytes_ += local.size();
      in_flight_.Push(request);
    }
    // iWARP completes a WRITE when it has left, but answers a READ only after placing the WRITEs before it.
    if (const Request& last = in_flight_[in_flight_.size() - 1]; iwarp_ && !last.transfer.is_read()) {
      chain.Add(IBV_WR_RDMA_READ, Describe({&buffers_->scratch, 1}, *buffers_->scratch_region),
                last.remote_address, last.remote_key);
    }
    Status status = channel_->Post(chain.requests());
    for (size_t i = first; i < in_flight_.size(); ++i) in_flight_[i].retired_at = channel_->posted();
    return status;
  }

  static ibv_sge Describe(std::span<std::byte> bytes, const ibv_mr& region) {
    return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()), region.lkey};
  }

  std::shared_ptr<Buffers> buffers_;  // Outlives the queue pair.
  std::unique_ptr<VerbsChannel> channel_;
  bool iwarp_;
  size_t window_;
  SilenceTimer silence_;
  Fifo<Request> waiting_;
  Fifo<Request> in_flight_;
  size_t posted_bytes_ = 0;
};

// Moves bytes by one-sided READ and WRITE, in which the server's CPU takes no part.
class VerbsTransport final : public Transport {
 public:
  VerbsTransport(VerbsLane demand, VerbsLane bulk) : demand_(std::move(demand)), bulk_(std::move(bulk)) {}

  ControlChannel& control() override { return demand_.channel(); }

  void Start(const Transfer& transfer, const SlabAccess& slab, Inbox& /*inbox*/) override {
    (transfer.priority == Priority::kBulk ? bulk_ : demand_).Start(transfer, slab);
  }

  Status Advance(Time now, bool listen, Inbox& inbox) override {
    Status status = demand_.Advance(now, listen, inbox);
    if (status) status = Collect(inbox);
    return status ? bulk_.Advance(now, listen, inbox) : status;
  }

  Status Enrol(Poller& poller) override {
    Status status = poller.Add(demand_.channel().fd());
    return status ? poller.Add(bulk_.channel().fd()) : status;
  }

  Result<std::optional<Time>> PrepareToSleep(Poller& /*poller*/) override {
    return Earlier(demand_.deadline(), bulk_.deadline());
  }

  void Finish() override { demand_.channel().Linger(Clock::now() + std::chrono::seconds(1)); }

 private:
  VerbsLane demand_;
  VerbsLane bulk_;
};

}  // namespace

Result<std::unique_ptr<Transport>> MakeVerbsTransport(std::unique_ptr<VerbsChannel> control,
                                                      std::unique_ptr<VerbsChannel> bulk,
                                                      std::span<std::byte> buffers, Duration silence) {
  if (bulk->domain() != control->domain()) return Error{"the route changed to another RDMA device", EAGAIN};
  const bool iwarp = control->id().verbs->device->transport_type == IBV_TRANSPORT_IWARP;
  const Result<std::shared_ptr<Buffers>> registered = RegisterOnce(control->domain(), buffers, iwarp);
  if (!registered) return registered.error();
  return std::unique_ptr<Transport>(std::make_unique<VerbsTransport>(
      VerbsLane(std::move(control), *registered, iwarp, silence, SIZE_MAX),
      VerbsLane(std::move(bulk), *registered, iwarp, silence, kBulkWindowBytes)));
}

}  // namespace farheap::fabric
