#include "tests/paging/rig.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

#include "allocator/agent/linux_kernel.h"
#include "allocator/agent/order_runner.h"
#include "common/os/worker_threads.h"
#include "pager/linux/event_source.h"
#include "pager/policy/heat_policy.h"
#include "pager/policy/prefetcher.h"

namespace farheap {
namespace {

// Catch2's assertions belong to the main thread.
void Require(bool truth, const char* what) {
  if (truth) return;
  std::fprintf(stderr, "rig: %s\n", what);
  std::abort();
}

Mapping Map(size_t bytes) { return std::move(*Mapping::Anonymous(bytes)); }

}  // namespace

LocalStore::Entry& LocalStore::Find(Slot slot) {
  Entry& entry = entries_.at(static_cast<size_t>(slot) - 1);
  Require(entry.references > 0, "a slot was used after its last release");
  return entry;
}

Slot LocalStore::Put(const NewPage& page) {
  if (free_.empty()) {
    entries_.emplace_back();
    free_.push_back(static_cast<Slot>(entries_.size()));
  }
  const Slot slot = free_.back();
  free_.pop_back();
  entries_[static_cast<size_t>(slot) - 1].references = 1;
  std::ranges::copy(page.bytes, Find(slot).bytes.begin());
  ++stored;
  return slot;
}

void LocalStore::Release(Slot slot) {
  if (--Find(slot).references > 0) return;
  free_.push_back(slot);
  --stored;
}

bool LocalStore::Fetch(std::span<const Slot> slots, uint64_t tag, Urgency urgency) {
  if (buffers_.size() >= (urgency == Urgency::kDemand ? 6 : 3)) return false;
  std::vector<std::byte>& buffer = buffers_[++ticks_];
  for (const Slot slot : slots) buffer.insert(buffer.end(), Find(slot).bytes.begin(), Find(slot).bytes.end());
  under_way_.push_back({.tag = tag, .bytes = buffer, .buffer = ticks_});
  return true;
}

size_t LocalStore::Poll(std::span<Arrival> arrivals) {
  if (under_way_.empty() || ++ticks_ % 3 != 0) return 0;
  std::swap(under_way_[ticks_ / 3 % under_way_.size()], under_way_.back());
  arrivals[0] = under_way_.back();
  under_way_.pop_back();
  return 1;
}

Rig::Rig(KernelSupport kernel, size_t budget_pages, size_t pages, bool move)
    : memory_(Map(pages * kPageSize)),
      signals_(Map(kSignalPages * kPageSize)),
      agent_memory_(Map(sizeof(AgentMemory))) {
  // Zeros that are filled ahead stop at the end of a mapping, so these must not merge.
  madvise(signals_.data(), signals_.size(), MADV_WIPEONFORK);
  statistics_.budget_bytes = budget_pages * kPageSize;
  int ends[2];
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair");
  socket_.Reset(ends[0]);
  // The engine unmaps its channel, so it gets the tail of the agent's memory for its own.
  AgentChannel& channel = reinterpret_cast<AgentMemory*>(agent_memory_.data())->channel;
  PendingAgent pending{.socket = Fd(ends[1]),
                       .channel = Mapping(std::as_writable_bytes(std::span(&channel, 1))),
                       .pid = getpid(),
                       .request = {.signal_pages = reinterpret_cast<uintptr_t>(signals_.data())},
                       .userfault = std::move(*OpenUserfault())};
  kernel.can_move = move;
  engine_ = std::thread(&Rig::RunEngine, this, kernel, std::move(pending));
  AttachReply reply{};
  int userfault = -1;
  Require(Receive(socket_.get(), reply, {&userfault, 1}) == 0 && reply.error == 0, "the claim was refused");
  userfault_.Reset(userfault);
  uffdio_register range{.range = {reinterpret_cast<uintptr_t>(memory_.data()), memory_.size()},
                        .mode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP};
  Require(ioctl(userfault, UFFDIO_REGISTER, &range) == 0, "cannot register");
  agent_ = std::thread(&Rig::RunAgent, this, move);
}

Rig::~Rig() { Stop(); }

const Statistics& Rig::Stop() {
  stop_agent_ = true;
  if (agent_.joinable()) agent_.join();
  // With the last descriptor gone, unmapping raises no event.
  userfault_.Reset();
  stop_engine_ = true;
  if (engine_.joinable()) engine_.join();
  return statistics_;
}

void Rig::Discard(size_t first, size_t count) {
  mapping_lock_.Lock();
  Require(madvise(Page(first), count * kPageSize, MADV_DONTNEED) == 0, "MADV_DONTNEED");
  mapping_lock_.Unlock();
}

void Rig::RunEngine(KernelSupport kernel, PendingAgent pending) {
  Poller poller = std::move(*Poller::Create());
  WorkerThreads workers(3);
  HeatPolicy policy(0);
  Prefetcher prefetcher;
  Engine engine(store_, policy, prefetcher, *this, workers, statistics_, kernel.traits());
  Wakers wakers(Wakers::UsableCores());
  Processes processes(kernel, poller, wakers, engine);
  Require(static_cast<bool>(processes.Admit(std::move(pending))), "cannot admit");
  const auto start = reinterpret_cast<uintptr_t>(memory_.data());
  engine.spaces().all()[0]->advice().Assign(PagesOf({start, start + memory_.size()}), {.reported = true});
  for (bool worked = true; !stop_engine_;) {
    std::array<epoll_event, 8> events;
    for (const epoll_event& event :
         poller.Wait(events, worked ? Time() : Clock::now() + std::chrono::microseconds(20))) {
      const EventSource source = EventSource::Of(event.data.u64);
      if (source.kind == EventSource::kUserfault)
        Require(static_cast<bool>(processes.OnUserfaultReadable(SpaceId{source.id}, false)), "read");
    }
    engine.SetTime(Clock::now());
    worked = *engine.Serve();
    worked = engine.Maintain(true) || worked;
    wakers.Run(Clock::now(), true);
    local_pages_ = statistics_.local_bytes / kPageSize;
  }
}

void Rig::RunAgent(bool move) {
  auto& agent_memory = *reinterpret_cast<AgentMemory*>(agent_memory_.data());
  LinuxKernel kernel(mapping_lock_, userfault_.get(), -1, gettid(), agent_memory.channel, false);
  OrderRunner runner(kernel, agent_memory, move);
  while (!stop_agent_) {
    if (!runner.RunBatch()) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace farheap
