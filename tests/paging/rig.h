#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "allocator/agent/agent.h"
#include "pager/linux/processes.h"

namespace farheap {

// A store in this process's memory, whose fetches take a few polls and finish in any order.
class LocalStore final : public Store {
 public:
  size_t write_credits() const override { return full ? 0 : 1024; }
  bool Full() const override { return full; }
  Slot Put(const NewPage& page) override;
  void Retain(Slot slot) override { ++Find(slot).references; }
  bool Shared(Slot slot) override { return Find(slot).references > 1; }
  void Release(Slot slot) override;
  bool Fetch(std::span<const Slot> slots, uint64_t tag, Urgency urgency) override;
  size_t Poll(std::span<Arrival> arrivals) override;
  void Recycle(const Arrival& arrival) override { buffers_.erase(arrival.buffer); }
  std::optional<Duration> PrepareToSleep() override { return std::nullopt; }
  int wake_fd() const override { return -1; }
  const std::optional<Error>& LossReason() const override { return loss_; }
  uint64_t FreePages() const override { return write_credits(); }
  StoreCounters Counters() const override { return {}; }
  std::vector<ServerReport> Servers() const override { return {}; }

  std::atomic<bool> full = false;
  std::atomic<size_t> stored = 0;

 private:
  struct Entry {
    std::array<std::byte, kPageSize> bytes;
    size_t references = 0;
  };

  Entry& Find(Slot slot);

  std::deque<Entry> entries_;
  std::vector<Slot> free_;
  std::map<uint32_t, std::vector<std::byte>> buffers_;
  std::vector<Arrival> under_way_;
  uint32_t ticks_ = 0;
  std::optional<Error> loss_;
};

// The pager's engine and an agent as ordinary threads of the test, where sanitizers can watch them,
// serving one mapping through a real userfaultfd.
class Rig final : private JobPort {
 public:
  // Without `move`, pages leave as they do before Linux 6.8.
  Rig(KernelSupport kernel, size_t budget_pages, size_t pages, bool move);
  ~Rig() override;

  uint64_t* Page(size_t number) const {
    return reinterpret_cast<uint64_t*>(memory_.data() + number * kPageSize);
  }
  // MADV_DONTNEED, as the preload makes it.
  void Discard(size_t first, size_t count);
  LocalStore& store() { return store_; }
  size_t local_pages() const { return local_pages_; }
  // Ends both threads. The memory must not be touched afterwards.
  const Statistics& Stop();

 private:
  void RunEngine(KernelSupport kernel, PendingAgent pending);
  void RunAgent(bool move);
  void Warn(const std::string& /*message*/) override {}
  void Report(bool /*write_file*/) override {}

  Mapping memory_;
  Mapping signals_;
  Mapping agent_memory_;
  Fd userfault_;
  Fd socket_;
  FutexLock mapping_lock_;
  LocalStore store_;
  Statistics statistics_{};
  std::atomic<size_t> local_pages_ = 0;
  std::atomic<bool> stop_agent_ = false;
  std::atomic<bool> stop_engine_ = false;
  std::thread engine_;
  std::thread agent_;
};

}  // namespace farheap
