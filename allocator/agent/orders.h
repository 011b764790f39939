#pragma once

#include <span>

#include "pager/protocol/channel.h"

namespace farheap {

// Orders that follow each other in the ring.
using Orders = std::span<Order>;

// The first orders, for as long as they are pending and their pages adjoin.
inline Orders PendingRun(Orders orders) {
  size_t count = 0;
  while (count < orders.size() && orders[count].status.is(EvictionStatus::kPending) &&
         orders[count].address == orders[0].address + count * kPageSize) {
    ++count;
  }
  return orders.first(count);
}

inline ByteRange BytesOf(Orders run) { return {run[0].address, run[0].address + run.size() * kPageSize}; }

// Changes the first orders, up to one that the pager has changed. Returns those.
inline Orders Take(Orders orders, const AgentTransition& transition) {
  size_t count = 0;
  while (count < orders.size() && orders[count].status.Take(transition)) ++count;
  return orders.first(count);
}

// Changes each order that is in a state from which the transition starts.
inline void TakeEach(Orders orders, const AgentTransition& transition) {
  for (Order& order : orders) order.status.Take(transition);
}

inline std::byte* ContentsOf(AgentChannel& channel, const Order& order) {
  return channel.contents[(static_cast<uint32_t>(&order - channel.orders) - channel.first_buffer_of) %
                          AgentChannel::kOrders];
}

}  // namespace farheap
