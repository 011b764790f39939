// A client's session, against a server that says anything.

#include "fabric/fuzz/input.h"
#include "fabric/link/stream_channel.h"
#include "fabric/session/session.h"

namespace farheap::fabric::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Require(static_cast<bool>(wire::StartCryptography()));
  static const ResumeToken empty_ticket;
  auto [near_control, far_control] = SocketPair();
  auto [near_bulk, far_bulk] = SocketPair();
  std::array server{StreamChannel(std::move(far_control)), StreamChannel(std::move(far_bulk))};
  std::vector<std::byte> buffer(64);
  const Duration silence = std::chrono::hours(1);
  Session session(MakeTcpTransport(std::make_unique<StreamChannel>(std::move(near_control)),
                                   std::make_unique<StreamChannel>(std::move(near_bulk)), silence),
                  std::move(*Poller::Create()), empty_ticket, 1, {}, silence);

  std::vector<bool> open;  // By tag.
  for (Input input(data, size); !input.empty();) {
    const auto choice = input.Take<uint8_t>();
    const RemoteAddress place{SlabId{choice / 64U}, 0};
    const bool bulk = choice / 8 % 2 == 1;
    const uint64_t tag = open.size();
    open.push_back(choice % 8 < 3);
    if (choice % 8 == 0) session.Grant(tag);
    if (choice % 8 == 1) session.Read(place, buffer, tag, bulk ? Priority::kBulk : Priority::kDemand);
    if (choice % 8 == 2) session.Write(place, buffer, tag);
    if (choice % 8 == 3) session.Release(place.slab);
    if (choice % 8 > 3) {
      const wire::Message message = input.Message();
      server[bulk ? 1 : 0].SendWithPayload(message, input.Bytes(input.Take<uint8_t>()));
      static_cast<void>(server[bulk ? 1 : 0].Flush());
    }
    session.PrepareToSleep();
    std::array<Completion, 2> done;
    const Result<size_t> count = session.Poll(done);
    if (!count) break;
    for (const Completion& completion : std::span(done).first(*count)) {
      Require(completion.tag < open.size() && open[completion.tag]);
      open[completion.tag] = false;
    }
  }
  return 0;
}

}  // namespace farheap::fabric::fuzz
