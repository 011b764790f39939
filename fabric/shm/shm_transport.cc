#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "common/os/mapping.h"
#include "fabric/link/stream_channel.h"
#include "fabric/link/transport.h"

namespace farheap::fabric {
namespace {

// A file that is short, or could be shortened, would raise SIGBUS in the middle of a copy.
bool IsWholeForGood(int fd) {
  struct stat facts {};
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(fd, &facts) == 0 && facts.st_size == kSlabBytes;
}

// Maps each slab, so that a transfer is one copy and the server takes no part in it.
class ShmTransport final : public Transport {
 public:
  explicit ShmTransport(std::unique_ptr<StreamChannel> channel) : channel_(std::move(channel)) {}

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

  void Start(const Transfer& transfer, const SlabAccess& slab, Inbox& inbox) override {
    std::byte* remote = slab.mapping->data() + transfer.remote.offset;
    if (transfer.is_read()) {
      std::memcpy(transfer.local.data(), remote, transfer.local.size());
    } else {
      std::memcpy(remote, transfer.local.data(), transfer.local.size());
    }
    inbox.completions.Push(transfer.completion());
  }

  Status Advance(Time /*now*/, bool listen, Inbox& inbox) override {
    Status status = channel_->Flush();
    if (!status || !listen) return status;
    status = channel_->Fill();
    return status ? Collect(inbox) : status;
  }

  // The few requests that may be open always fit the socket's buffer, so only input is waited for.
  Result<std::optional<Time>> PrepareToSleep(Poller& /*poller*/) override { return std::optional<Time>(); }

 private:
  std::unique_ptr<StreamChannel> channel_;
};

}  // namespace

std::unique_ptr<Transport> MakeShmTransport(std::unique_ptr<StreamChannel> channel) {
  return std::make_unique<ShmTransport>(std::move(channel));
}

}  // namespace farheap::fabric
