#pragma once

#include "allocator/agent/agent.h"
#include "allocator/agent/drop_evictor.h"
#include "allocator/agent/move_evictor.h"

namespace farheap {

// Carries out the pager's eviction orders: by moving where it can, and else by dropping where that is safe.
class OrderRunner {
 public:
  OrderRunner(AgentKernel& kernel, AgentMemory& memory, bool can_move)
      : kernel_(kernel),
        channel_(memory.channel),
        can_move_(can_move),
        data_(kernel, channel_, memory.staging, false),
        code_(kernel, channel_, memory.code_staging, true),
        drops_(kernel, channel_) {}

  // Carries out the next few orders. False if there were none.
  bool RunBatch();

 private:
  void RunUnderMappingLock(Orders orders);

  AgentKernel& kernel_;
  AgentChannel& channel_;
  const bool can_move_;
  MoveEvictor data_;
  MoveEvictor code_;
  DropEvictor drops_;
  uint32_t finished_ = 0;
};

}  // namespace farheap
