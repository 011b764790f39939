#include "client/testing/simulated_cluster.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "common/base/check.h"
#include "common/base/format.h"
#include "fabric/session/session.h"

namespace farheap::testing {
namespace {

using fabric::Completion;
using fabric::kSlabBytes;

constexpr size_t kBlockBytes = SimulatedServer::kBlockBytes;

class SimulatedConnection final : public fabric::Connection {
 public:
  explicit SimulatedConnection(SimulatedServer& server) : server_(server) {}

  void Read(fabric::RemoteAddress from, std::span<std::byte> into, uint64_t tag,
            fabric::Priority /*priority*/) override {
    if (server_.dead) return;
    std::byte* next = into.data();
    std::memset(next, 0, into.size());
    for (const std::string& block : Blocks(from, into.size())) {
      std::memcpy(next, block.data(), block.size());
      next += kBlockBytes;
    }
    done_.push_back({.kind = Completion::Kind::kRead, .tag = tag});
  }

  void Write(fabric::RemoteAddress to, std::span<const std::byte> from, uint64_t tag) override {
    static constexpr char kZeros[kBlockBytes - 8] = {};
    const char* next = reinterpret_cast<const char*>(from.data());
    for (std::string& block : Blocks(to, from.size())) {
      block.assign(next, std::memcmp(next + 8, kZeros, sizeof kZeros) == 0 ? 8 : kBlockBytes);
      next += kBlockBytes;
    }
    done_.push_back({.kind = Completion::Kind::kWritten, .tag = tag});
  }

  void Grant(uint64_t tag) override {
    if (server_.state.free_bytes < kSlabBytes)
      return done_.push_back({.kind = Completion::Kind::kRefused, .tag = tag});
    server_.state.free_bytes -= kSlabBytes;
    done_.push_back({Completion::Kind::kGranted, static_cast<fabric::SlabId>(slabs_.size()), tag});
    slabs_.emplace_back(kSlabBytes / kBlockBytes);
  }

  void Reserve(uint32_t /*slabs*/) override { FailCheck("a simulated server is asked to reserve nothing"); }

  void Release(fabric::SlabId slab) override {
    Blocks({slab, 0}, kSlabBytes);
    slabs_[static_cast<size_t>(slab)] = std::vector<std::string>();
    server_.state.free_bytes += kSlabBytes;
  }

  Result<size_t> Poll(std::span<Completion> done) override {
    if (server_.dead) return Error{"the simulated server has died", ECONNRESET};
    size_t count = 0;
    for (; count < done.size() && !done_.empty(); done_.pop_front()) done[count++] = done_.front();
    return count;
  }

  std::optional<Duration> PrepareToSleep() override {
    return server_.dead || !done_.empty() ? std::optional(Duration::zero()) : std::nullopt;
  }

  void ReportStuck(bool /*stuck*/) override {}
  void Break() override { server_.dead = true; }
  int wake_fd() const override { return never_readable_.get(); }
  const fabric::ServerState& server() const override { return server_.state; }
  std::shared_ptr<const fabric::ResumeToken> resume_token() const override {
    return std::make_shared<fabric::ResumeToken>();
  }

 private:
  std::span<std::string> Blocks(fabric::RemoteAddress at, size_t bytes) {
    std::vector<std::string>& slab = slabs_.at(static_cast<size_t>(at.slab));
    Check((at.offset | bytes) % kBlockBytes == 0, "a transfer is aligned to blocks");
    Check(at.offset + bytes <= slab.size() * kBlockBytes, "the client uses only slabs that it holds");
    return std::span(slab).subspan(at.offset / kBlockBytes, bytes / kBlockBytes);
  }

  SimulatedServer& server_;
  const Fd never_readable_{eventfd(0, EFD_CLOEXEC)};
  std::vector<std::vector<std::string>> slabs_;  // By id. A released slab is empty.
  std::deque<Completion> done_;
};

}  // namespace

void SimulatedCluster::AddServer(uint64_t capacity_bytes) {
  // The store does not resolve shm URLs, so it starts no thread.
  servers_.push_back({Format("shm:///simulated/{}", servers_.size()),
                      {servers_.size() + 1, capacity_bytes, capacity_bytes}});
}

client::DialResult SimulatedCluster::Connect(const client::DialRequest& request) {
  const fabric::Url& url = request.url;
  SimulatedServer& server = servers_.at(std::stoul(url.path.substr(url.path.rfind('/') + 1)));
  *request.options.reached = !server.dead || server.stopped;
  if (server.dead && server.stopped) return Error{"the simulated server is stopped", ETIMEDOUT};
  if (server.dead) return Error{"the simulated server is dead", ECONNREFUSED};
  return {std::make_unique<SimulatedConnection>(server)};
}

Result<std::unique_ptr<Store>> SimulatedCluster::OpenStore(Redundancy redundancy, uint64_t seed) {
  StoreSettings settings{.redundancy = redundancy, .scrub = {.between_steps = {}}};
  for (const SimulatedServer& server : servers_) settings.servers.push_back(server.url);
  const auto dial = [this](const client::DialRequest& request, const auto& queue, const auto& done) {
    queue->Post([this, request, done] { done(Connect(request)); });
    return Status();
  };
  return client::OpenStore(settings, {[this] { return now_; }, dial, seed});
}

bool SimulatedCluster::Sleep(Store& store) {
  std::optional<Duration> limit = store.PrepareToSleep();
  if (pollfd wake{store.wake_fd(), POLLIN}; poll(&wake, 1, 0) > 0) limit = Duration::zero();
  // Work takes time too, or a busy store would never reach its deadlines.
  if (limit) now_ += *limit + std::chrono::microseconds(20);
  return limit.has_value();
}

}  // namespace farheap::testing
