#pragma once

#include <array>
#include <optional>
#include <string>

#include "common/base/check.h"
#include "pager/core/ports.h"

namespace farheap {

// The pager's end of one agent's ring of orders.
class Agent {
 public:
  static constexpr Duration kStallCheckInterval = std::chrono::milliseconds(10);

  // The pager's own record of an order, which the process cannot overwrite.
  struct Record {
    PageNumber page{};
    bool open = false;
    bool stored = false;     // A page that is being dropped has been written back.
    bool drop_seen = false;  // The remove event of the agent's own drop has been read.
    bool discarded = false;  // The program gave the page up while it was being dropped.
  };

  // A look for hazards, which holds for the orders that were added before it began. See OrderGate.
  struct Look {
    uint32_t through;
    Time since;
    bool blocked = false;
  };

  // The rows of the table in docs/internals/agent-protocol.md.
  static std::string TransitionTable();

  explicit Agent(std::unique_ptr<AgentPort> port);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() { channel_.closed = true; }

  AgentPort& port() const { return *port_; }
  AgentChannel& channel() const { return channel_; }
  Record& record(uint16_t index) { return records_[index]; }
  Order& order(uint16_t index) const { return channel_.orders[index]; }
  std::span<std::byte, kPageSize> contents(uint16_t index) const {
    return channel_.contents[(index - first_buffer_of_) % AgentChannel::kOrders];
  }
  EvictionStatus status(uint16_t index) const { return order(index).status.get(); }
  bool Take(uint16_t index, const PagerTransition& transition) const {
    return order(index).status.Take(transition);
  }

  uint32_t free_orders() const { return AgentChannel::kOrders - (issued_ - collected_); }
  bool busy() const { return issued_ != collected_; }
  // Returns the order's index. The agent sees it after Publish.
  uint16_t Add(PageNumber page, bool dirty, bool unshare, bool move_only);
  bool has_unpublished() const { return published_ != issued_; }
  // Returns the look that is under way, if there is one.
  Look& BeginLook(Time now);
  const std::optional<Look>& look() const { return look_; }
  // Ends the look, and shows the agent the orders for which it holds.
  void Publish(Time now);
  // True the first time for each verdict.
  bool NoteWarning(Clearance::Verdict verdict);

  // How many orders the agent is through with, and the index of one of them.
  uint32_t ready() const {
    const uint32_t ready = channel_.finished.load(std::memory_order_acquire) - collected_;
    return ready <= issued_ - collected_ ? ready : 0;
  }
  uint16_t IndexOfReady(uint32_t number) const { return (collected_ + number) % AgentChannel::kOrders; }

  // Calls `finish(index)` for the open ones among the first `count` of those.
  template <typename Finish>
  void Collect(Time now, uint32_t count, Finish finish) {
    for (uint32_t i = 0; i < count; ++i) {
      const auto index = static_cast<uint16_t>(collected_++ % AgentChannel::kOrders);
      Check(kOrderEnded.Contains(status(index)), "an order that the agent is through with has ended");
      if (records_[index].open) finish(index);
    }
    progress_at_ = now;
    stalled_ = false;
  }

  // Calls `visit(index)` for each open order.
  template <typename Visit>
  void ForEachOpen(Visit visit) {
    for (uint32_t number = collected_; number != issued_; ++number) {
      const auto index = static_cast<uint16_t>(number % AgentChannel::kOrders);
      if (records_[index].open) visit(index);
    }
  }

  // The same for those that the agent has not been shown.
  template <typename Visit>
  void ForEachUnpublished(Visit visit) {
    for (uint32_t number = published_; number != issued_; ++number) {
      const auto index = static_cast<uint16_t>(number % AgentChannel::kOrders);
      if (records_[index].open) visit(index);
    }
  }

  // True from when an agent is found stopped or stuck until it next finishes an order.
  bool stalled() const { return stalled_; }
  // Returns true when `stalled` has just become true.
  bool DetectStall(Time now);
  // Frees the buffers of an agent that has had no order since then.
  void Rest(Time idle_since);
  // The most memory that the channel can be using.
  size_t channel_bytes() const { return offsetof(AgentChannel, contents) + buffers_used_ * kPageSize; }
  // Asks the agent for a message when it finishes an order. False if it has finished one already.
  bool PrepareToSleep() const;

  // When DropEviction may next look for pinned memory.
  Time find_pins_at;
  std::optional<Time> withheld_since;  // Every look since then has kept the pages from leaving.

 private:
  std::unique_ptr<AgentPort> port_;
  AgentChannel& channel_;
  std::array<Record, AgentChannel::kOrders> records_;
  uint32_t issued_ = 0;
  uint32_t published_ = 0;
  uint32_t collected_ = 0;
  uint32_t first_buffer_of_ = 0;
  uint32_t buffers_used_ = 0;  // Since they were last freed.
  std::optional<Look> look_;
  unsigned warnings_ = 0;
  Time progress_at_;
  Time checked_at_;
  bool stalled_ = false;
};

}  // namespace farheap
