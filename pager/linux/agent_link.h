#pragma once

#include <sys/types.h>

#include <array>

#include "common/base/clock.h"
#include "common/os/fd.h"
#include "common/os/mapping.h"
#include "pager/policy/page_key.h"
#include "pager/protocol/channel.h"

namespace farheap {

// The pager's end of one agent's socket and channel. It never waits for the agent.
class AgentLink {
 public:
  // The pager's own record of an order, which the process cannot overwrite.
  struct Record {
    PageNumber page = 0;
    uint16_t fingerprint = 0;
    bool open = false;
    bool secured = false;    // A page that is being dropped has been stored.
    bool drop_seen = false;  // The remove event of the agent's own drop has been read.
    bool discarded = false;  // The program gave the page up while it was being dropped.
  };

  // `memory` is the process's /proc/PID/mem, or nothing.
  AgentLink(Fd socket, Mapping channel, Fd memory, Fd pipe, pid_t pid, pid_t tid);
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  AgentChannel& channel() const { return *reinterpret_cast<AgentChannel*>(channel_.data()); }
  int socket() const { return socket_.get(); }
  pid_t pid() const { return pid_; }
  // The agent's thread, as its own PID namespace numbers it.
  pid_t tid() const { return tid_; }

  uint32_t free_orders() const { return AgentChannel::kOrders - (issued_ - collected_); }
  bool busy() const { return issued_ != collected_; }
  // Returns the order's index. The agent sees it after Publish.
  uint16_t Add(Record record, bool dirty, bool unshare);
  void Publish(Time now);
  Record& record(uint16_t index) { return records_[index]; }
  std::atomic<EvictionStatus>& phase(uint16_t index) const { return channel().orders[index].phase; }
  bool may_be_zeros(uint16_t index) const { return channel().orders[index].may_be_zeros; }
  PageBytes contents(uint16_t index) const { return PageBytes(channel().contents[index]); }

  // Calls `finish(index)` for the open ones among at most `most` orders that the agent is through with.
  template <typename Finish>
  bool Collect(Time now, uint32_t most, Finish finish) {
    const uint32_t ready = channel().finished.load(std::memory_order_acquire) - collected_;
    if (ready == 0 || ready > issued_ - collected_) return false;
    for (uint32_t i = 0; i < std::min(ready, most); ++i) {
      const auto index = static_cast<uint16_t>(collected_++ % AgentChannel::kOrders);
      if (records_[index].open) finish(index);
    }
    progress_at_ = now;
    stalled_ = false;
    return true;
  }

  // True from when an agent is found stopped or stuck until it next finishes an order.
  bool stalled() const { return stalled_; }
  // Returns true when `stalled` has just become true.
  bool DetectStall(Time now);
  static constexpr Duration kStallCheckInterval = std::chrono::milliseconds(10);

  // The event lock.
  bool TryLock();
  void Unlock();

  // For an agent that is stopped or dead. Ends the orders that it was moving, except that those whose
  // bytes cannot be read become kInterrupted.
  void FinishInterruptedMove();

  // Frees the buffers of an agent that has had no order since then.
  void Rest(Time idle_since);

  void SetUnhurried(bool low_pressure) const {
    if (channel().low_pressure.load(std::memory_order_relaxed) != low_pressure)
      channel().low_pressure = low_pressure;
  }

  void Send(AgentMessage message) const;
  // Empties the socket. False once the agent has gone.
  bool Listen() const;
  // Asks the agent for a nudge when it finishes an order. False if it has finished one already.
  bool PrepareToSleep() const;

 private:
  void LookForPins(Time now);
  bool AgentStopped() const;
  bool SeizeLock();
  bool ReadMemory(uint64_t address, std::span<std::byte> into) const;

  Fd socket_;
  Mapping channel_;
  Fd memory_;
  Fd pipe_;  // Only its closing matters: see PagerWatch.
  pid_t pid_;
  pid_t tid_;
  std::array<Record, AgentChannel::kOrders> records_;
  uint32_t issued_ = 0;
  uint32_t published_ = 0;
  uint32_t collected_ = 0;
  uint32_t rested_at_ = 0;
  Time progress_at_;
  Time checked_at_;
  Time pin_check_at_;
  bool stalled_ = false;
  EventLock unlock_to_ = EventLock::kFree;
};

}  // namespace farheap
