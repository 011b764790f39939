#pragma once

#include <span>

#include "pager/protocol/channel.h"

namespace farheap {

// Orders that follow each other in the ring.
using Orders = std::span<Order>;

// The first orders, for as long as they are pending and their pages adjoin.
inline Orders PendingRun(Orders orders) {
  size_t count = 0;
  while (count < orders.size() && orders[count].status == EvictionStatus::kPending &&
         orders[count].address == orders[0].address + count * kPageSize) {
    ++count;
  }
  return orders.first(count);
}

inline ByteRange BytesOf(Orders run) { return {run[0].address, run[0].address + run.size() * kPageSize}; }

// Changes the status of the first orders, up to one that the pager has changed. Returns those.
inline Orders Take(Orders orders, EvictionStatus from, EvictionStatus to) {
  size_t count = 0;
  for (EvictionStatus expected = from;
       count < orders.size() && orders[count].status.compare_exchange_strong(expected, to);)
    ++count;
  return orders.first(count);
}

// Changes the status of each order that still has `from`.
inline void End(Orders orders, EvictionStatus from, EvictionStatus to) {
  for (Order& order : orders) Take({&order, 1}, from, to);
}

inline std::byte* ContentsOf(AgentChannel& channel, const Order& order) {
  return channel.contents[&order - channel.orders];
}

}  // namespace farheap
