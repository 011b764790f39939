#pragma once

#include "allocator/agent/agent.h"
#include "allocator/runtime/job.h"

namespace farheap {

// This process's line to the pager. The caller holds the process's mapping lock, except where it says so.
class PagerLink {
 public:
  // Makes this address space known to the pager.
  bool Open(JobSetup& job, bool forked, Reason& reason);
  // Gives an address space that the pager knows a new agent: in a child, or after Retire.
  bool Reopen(const JobSetup& job, bool forked, Reason& reason);
  // Ends the agent's thread. The pager goes on serving faults.
  void Retire();
  // Has the pager make sure that this process, which has no agent, cannot outlive it.
  void GoWithoutAgent(const JobSetup& job);
  // Returns once the pager has applied every event so far. Needs no agent.
  void CatchUp();
  // Whether `farheap detach` has ended the job. From then on there is no channel.
  bool NoticeDetach();
  // In a child that the pager does not know.
  void Disown();
  // Takes back what mlockall did to the agent's memory.
  void UnlockAgentMemory();
  // Takes back what PR_SET_MEMORY_MERGE did to farheap's own memory.
  void ForbidMerging();

  // Null without an agent. Needs no lock.
  AgentChannel* channel() const {
    Anchor* anchor = anchor_.load(std::memory_order_acquire);
    return anchor != nullptr ? anchor->own.channel.load(std::memory_order_acquire) : nullptr;
  }
  // Whether the agent has died under a process that shares its memory.
  bool orphaned() const { return channel() != nullptr && channel()->closed; }
  // Keeps the agent from dropping pages. Null before the first Open.
  FutexLock* mapping_lock() const { return anchor_ != nullptr ? &anchor_.load()->own.mapping_lock : nullptr; }
  const AttachReply& reply() const { return reply_; }

  // Returns 0 or an errno value, ENOTCONN without an agent.
  int Ask(RequestKind kind, ByteRange addresses = {});

 private:
  // Keeps its address in a child, where all but the marker starts out blank.
  struct Anchor {
    struct alignas(kPageSize) Own {
      std::atomic<AgentChannel*> channel;
      AgentMemory* agent_memory;
      FutexLock mapping_lock;
      int agent_tid;
    };

    Own own;
    AgentMemory::Guard below_signals;
    volatile uint64_t signals[kSignalPages][kPageSize / sizeof(uint64_t)];
    std::byte gate[kPageSize];
    std::byte marker[kPageSize];
  };

  bool Reserve(Reason& reason);
  // Ends the process if the pager has died. Zero if the job was detached.
  uint64_t ReadToken(const JobSetup& job, SignalPage page);
  int Start(const JobSetup& job, uint64_t token, bool forked, Reason& reason);

  std::atomic<Anchor*> anchor_ = nullptr;
  HoldingRing ring_;
  AttachReply reply_{};
  unsigned rings_ = 0;
  bool detached_ = false;
};

}  // namespace farheap
