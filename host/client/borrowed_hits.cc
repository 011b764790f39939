#include "host/client/borrowed_hits.h"

#include "common/os/poller.h"
#include "host/client/client.h"
#include "pager/protocol/handshake.h"

namespace farheap {
namespace {

// Enough for the service to load its hook on a busy host.
constexpr Duration kPatience = std::chrono::seconds(30);

class BorrowedReader final : public HitReader {
 public:
  explicit BorrowedReader(Fd socket) : socket_(std::move(socket)) {}

  Status AwaitReply() {
    const Status ready = WaitFor(socket_.get(), EPOLLIN, Clock::now() + kPatience);
    const long error = ready ? Receive(socket_.get(), reply_) : -ETIMEDOUT;
    if (error == 0 && reply_.source != HitSource::kMisses) return {};
    return Error{"the host service sees no hits", error == 0 ? ENOTSUP : ECONNRESET};
  }

  HitSource source() const override { return reply_.source; }

  Result<Duration> Read(const Question& question, std::span<PageUse> uses) override {
    const int process = question.process.get();
    Send(socket_.get(),
         HitRequest{Index(question.first), static_cast<uint32_t>(uses.size()),
                    question.split_huge_pages ? 1U : 0U},
         {&process, 1});
    if (const Status replied = AwaitReply(); !replied) return replied.error();
    std::copy_n(reply_.uses.begin(), uses.size(), uses.begin());
    return Duration(std::chrono::nanoseconds(reply_.cpu_ns));
  }

 private:
  const Fd socket_;
  HitReply reply_;
};

}  // namespace

Result<std::unique_ptr<HitReader>> BorrowHitReader(const std::string& path) {
  Result<Fd> socket = BorrowDescriptor(path, HostMessage::kReadHits);
  if (!socket) return socket.error();
  auto reader = std::make_unique<BorrowedReader>(std::move(*socket));
  if (const Status greeted = reader->AwaitReply(); !greeted) return greeted.error();
  return std::unique_ptr<HitReader>(std::move(reader));
}

}  // namespace farheap
