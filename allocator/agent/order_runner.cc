#include "allocator/agent/order_runner.h"

namespace farheap {

bool OrderRunner::RunBatch() {
  const uint32_t first = finished_ % AgentChannel::kOrders;
  const uint32_t waiting = channel_.issued - finished_;
  // The orders of a batch follow each other, and so do their buffers.
  const uint32_t first_buffer = (first - channel_.first_buffer_of) % AgentChannel::kOrders;
  const uint32_t count =
      std::min({waiting, AgentChannel::kBatch, AgentChannel::kOrders - std::max(first, first_buffer)});
  if (count == 0) return false;
  // The limit may have been raised since the last batch.
  kernel_.ForbidDumps();
  const Orders orders(channel_.orders + first, count);
  if (can_move_) data_.Unshare(orders);
  if (!can_move_ || data_.Evict(orders)) {
    const bool locked = kernel_.TryLockMappings();
    if (locked && channel_.mapping_calls == 0) RunUnderMappingLock(orders);
    if (locked) kernel_.UnlockMappings();
    TakeEach(orders, by_agent::kFindLockBusy);
  }
  data_.UnshareByWriting(orders);
  data_.FreeStaged();
  code_.FreeStaged();
  channel_.finished = finished_ += count;
  return true;
}

void OrderRunner::RunUnderMappingLock(Orders orders) {
  // The moves are tried again, because now no mprotect can come between their refusal and the drop.
  if (!can_move_ || (data_.Evict(orders) && code_.Evict(orders))) {
    for (Order& order : orders) {
      if (order.move_only) TakeEach({&order, 1}, by_agent::kKeep);
    }
    if (std::ranges::none_of(orders,
                             [](const Order& order) { return order.status.is(EvictionStatus::kPending); }))
      return;
    channel_.wants_to_drop = can_move_;
    if (can_move_ && (uses_protection_keys || channel_.protections != channel_.protections_without_pins))
      return TakeEach(
          orders, uses_protection_keys || channel_.pins_found ? by_agent::kKeep : by_agent::kFindLockBusy);
    drops_.Evict(orders);
  }
  TakeEach(orders, by_agent::kSkip);
}

}  // namespace farheap
