#pragma once

#include "allocator/agent/agent.h"

namespace farheap {

// Carries out the pager's eviction orders.
class Remover {
 public:
  Remover(AgentMemory& agent_memory, FutexLock& mapping_lock, int userfault, int pager_pipe, int tid,
          bool can_move);

  // Carries out the next few orders. False if there were none.
  bool CarryBatch();

 private:
  // Where moved pages wait to be freed together.
  struct Staging {
    std::byte* pages;
    int protection;
    bool ready = false;
    uint32_t used = 0;
  };

  // Indexes of orders.
  struct Run {
    uint32_t first;
    uint32_t count;
  };

  // Leaves each of the orders in a final phase. They do not wrap around the ring.
  void Carry(uint32_t first, uint32_t count);
  uint32_t PendingNeighbours(uint32_t first, uint32_t end) const;
  Run Take(Run run, EvictionStatus phase);
  void End(Run run, EvictionStatus from, EvictionStatus to);
  void TakeEventLock(EventLock from, EventLock to);
  void LockEvents();

  void Unshare(uint32_t first, uint32_t end);
  // Orders that the kernel refuses for their mapping's sake are left pending. True if there are any.
  bool MoveAll(uint32_t first, uint32_t end, Staging& staging);
  // Returns how many orders left, or -errno.
  long Move(Run run, Staging& staging);
  uint32_t CountMoved(Run run, uint32_t reported, long error);
  // Makes room for that many pages.
  bool Prepare(Staging& staging, uint32_t pages);
  void Empty(Staging& staging);

  void DropAll(uint32_t first, uint32_t end);
  // False if the run has to be tried page by page.
  bool Drop(Run run);
  long Save(Run run) const;

  AgentChannel& channel_;
  FutexLock& mapping_lock_;
  int userfault_;
  int pager_pipe_;
  int tid_;
  bool can_move_;
  uint32_t finished_ = 0;
  Staging data_;
  Staging code_;
};

}  // namespace farheap
