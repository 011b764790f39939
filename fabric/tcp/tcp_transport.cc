#include "fabric/link/silence_timer.h"
#include "fabric/link/stream_channel.h"
#include "fabric/link/transport.h"

namespace farheap::fabric {
namespace {

// One socket with any number of transfers in flight, which the server answers in order.
class TcpLane {
 public:
  TcpLane(std::unique_ptr<StreamChannel> channel, Duration silence)
      : channel_(std::move(channel)), silence_(silence) {}

  StreamChannel& channel() { return *channel_; }
  std::optional<Time> deadline() const { return silence_.deadline(); }

  void Start(const Transfer& transfer) {
    const wire::SlabRange range{static_cast<uint32_t>(transfer.remote.slab), transfer.remote.offset,
                                static_cast<uint32_t>(transfer.local.size())};
    if (transfer.is_read()) {
      channel_->Send(wire::Read{range});
    } else {
      channel_->SendWithPayload(wire::Write{range}, transfer.local);
    }
    open_.Push(transfer);
  }

  Status Advance(Time now, bool listen, Inbox& inbox) {
    Status status = channel_->Flush();
    if (!status || (!listen && open_.empty())) return status;
    status = channel_->Fill();
    if (status) status = TakeAnswers(inbox);
    if (status && silence_.Expired(now, !open_.empty(), channel_->bytes_received())) return silence_.error();
    return status;
  }

  Status PrepareToSleep(Poller& poller) {
    if (std::exchange(interest_, channel_->interest()) == channel_->interest()) return {};
    return poller.Change(channel_->fd(), interest_);
  }

 private:
  Status TakeAnswers(Inbox& inbox) {
    while (!channel_->payload_pending()) {
      if (std::exchange(front_answered_, false)) inbox.completions.Push(open_.Pop().completion());
      const Result<std::optional<wire::Message>> message = channel_->Receive();
      if (!message) return message.error();
      if (!*message) break;
      const bool is_data = std::holds_alternative<wire::Data>(**message);
      if (!is_data && !std::holds_alternative<wire::Written>(**message)) {
        inbox.messages.Push(**message);
        continue;
      }
      if (open_.empty() || open_.front().is_read() != is_data) return UnexpectedMessage();
      if (is_data) channel_->ExpectPayload(open_.front().local);
      front_answered_ = true;
    }
    return {};
  }

  std::unique_ptr<StreamChannel> channel_;
  SilenceTimer silence_;
  Fifo<Transfer> open_;
  bool front_answered_ = false;  // It is complete once its payload, if any, is in.
  uint32_t interest_ = EPOLLIN;
};

class TcpTransport final : public Transport {
 public:
  TcpTransport(TcpLane demand, TcpLane bulk) : demand_(std::move(demand)), bulk_(std::move(bulk)) {}

  ControlChannel& control() override { return demand_.channel(); }

  void Start(const Transfer& transfer, const SlabAccess& /*slab*/, Inbox& /*inbox*/) override {
    (transfer.priority == Priority::kDemand ? demand_ : bulk_).Start(transfer);
  }

  Status Advance(Time now, bool listen, Inbox& inbox) override {
    const size_t finished = inbox.completions.size();
    if (Status status = demand_.Advance(now, listen, inbox); !status) return status;
    // Report a finished demand read before copying bulk bytes, but not twice in a row, or bulk would starve.
    bulk_deferred_ = !bulk_deferred_ && inbox.completions.size() > finished;
    return bulk_deferred_ ? Status() : bulk_.Advance(now, listen, inbox);
  }

  Status Enrol(Poller& poller) override {
    Status status = poller.Add(demand_.channel().fd());
    return status ? poller.Add(bulk_.channel().fd()) : status;
  }

  Result<std::optional<Time>> PrepareToSleep(Poller& poller) override {
    for (TcpLane* lane : {&demand_, &bulk_}) {
      if (const Status status = lane->PrepareToSleep(poller); !status) return status.error();
    }
    return Earlier(demand_.deadline(), bulk_.deadline());
  }

 private:
  TcpLane demand_;
  TcpLane bulk_;
  bool bulk_deferred_ = false;
};

}  // namespace

std::unique_ptr<Transport> MakeTcpTransport(std::unique_ptr<StreamChannel> control,
                                            std::unique_ptr<StreamChannel> bulk, Duration silence) {
  return std::make_unique<TcpTransport>(TcpLane(std::move(control), silence),
                                        TcpLane(std::move(bulk), silence));
}

}  // namespace farheap::fabric
