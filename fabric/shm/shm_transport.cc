#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "common/arch/uncached_copy.h"
#include "common/os/mapping.h"
#include "fabric/link/stream_channel.h"
#include "fabric/link/transport.h"

namespace farheap::fabric {
namespace {

// A file that is short, or could be shortened, would raise SIGBUS in the middle of a copy.
bool IsWholeForGood(int fd) {
  struct stat facts{};
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(fd, &facts) == 0 && facts.st_size == kSlabBytes;
}

// Maps each slab, so that a transfer is one copy and the server takes no part in it.
class ShmTransport final : public Transport {
 public:
  ShmTransport(std::unique_ptr<StreamChannel> channel, Workers& workers)
      : channel_(std::move(channel)), workers_(workers) {}

  ControlChannel& control() override { return *channel_; }

  Status Attach(SlabAccess& slab) override {
    if (slab.mapping) return {};
    const Fd memory = channel_->TakeDescriptor();
    if (!memory) return Error{"a slab came without its memory; check 'ulimit -n'", EMFILE};
    if (!IsWholeForGood(memory.get())) return UnexpectedMessage();
    Result<Mapping> mapping = MapForHugePages(memory.get(), kSlabBytes);
    if (!mapping) return mapping.error();
    // Populate now, so that no transfer faults. A read fault maps shared memory writable, and in batches.
    madvise(mapping->data(), kSlabBytes, MADV_POPULATE_READ);
    slab.mapping = std::make_shared<Mapping>(std::move(*mapping));
    return {};
  }

  void Start(const Transfer& transfer, const SlabAccess& slab, Inbox& /*inbox*/) override {
    std::byte* remote = slab.mapping->data() + transfer.remote.offset;
    for (size_t at = 0; at < transfer.local.size(); at += kLongestCopy) {
      const size_t bytes = std::min(kLongestCopy, transfer.local.size() - at);
      std::byte* local = &transfer.local[at];
      copies_.push_back(transfer.is_read() ? Copy{local, remote + at, bytes}
                                           : Copy{remote + at, local, bytes,
                                                  (transfer.remote.offset | bytes) % kPageSize == 0 &&
                                                      bytes >= 8 * kPageSize});
    }
    bytes_ += transfer.local.size();
    started_.push_back(transfer.completion());
  }

  Status Advance(Time /*now*/, bool listen, Inbox& inbox) override {
    workers_.ForEach(copies_.size(), std::exchange(bytes_, 0) / kPageSize, [this](size_t i, size_t) {
      const Copy& copy = copies_[i];
      if (copy.past_cache) return CopyPastCache(copy.to, copy.from, copy.bytes);
      std::memcpy(copy.to, copy.from, copy.bytes);
    });
    for (const Completion& completion : started_) inbox.completions.Push(completion);
    copies_.clear();
    started_.clear();
    Status status = channel_->Flush();
    if (!status || !listen) return status;
    status = channel_->Fill();
    return status ? Collect(inbox) : status;
  }

  // The few requests that may be open always fit the socket's buffer, so only input is waited for.
  Result<std::optional<Time>> PrepareToSleep(Poller& /*poller*/) override { return std::optional<Time>(); }

 private:
  struct Copy {
    std::byte* to;
    const std::byte* from;
    size_t bytes;
    bool past_cache = false;  // A long write will not be read again soon.
  };
  static constexpr size_t kLongestCopy = Workers::kPagesInAnItem * kPageSize;

  std::unique_ptr<StreamChannel> channel_;
  Workers& workers_;
  // These three are about the transfers since the last Advance.
  std::vector<Copy> copies_;
  std::vector<Completion> started_;
  size_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Transport> MakeShmTransport(std::unique_ptr<StreamChannel> channel, Workers& workers) {
  return std::make_unique<ShmTransport>(std::move(channel), workers);
}

}  // namespace farheap::fabric
