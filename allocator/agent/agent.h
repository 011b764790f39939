#pragma once

// The thread that takes pages out of its own process. It is unknown to libc and uses none of it, no
// thread-local storage and no far memory. docs/internals/architecture.md gives the reasons.

#include <atomic>

#include "allocator/agent/futex_lock.h"
#include "allocator/agent/userfault_hold.h"
#include "pager/protocol/channel.h"
#include "pager/protocol/credentials.h"
#include "pager/protocol/handshake.h"

namespace farheap {

// The agent's memory: reserved by the caller without access, and not inherited by a fork.
struct AgentMemory {
  using Guard = std::byte[kPageSize];
  using Staging = std::byte[AgentChannel::kBatch * kPageSize];

  alignas(kPageSize) Guard below_stack;
  std::byte stack[16 * kPageSize];
  Guard below_staging;
  Staging staging;
  Guard below_code_staging;
  Staging code_staging;  // A page moves only between mappings of the same protection.
  Guard below_channel;
  AgentChannel channel;
  std::byte aio_ring[64 * kPageSize];  // It grows with the number of processors.
};

// Before Linux 7.3.5, a move and an mremap take the locks of two page tables in different orders. They cannot
// deadlock if the staging areas share their page table with nothing of the program's.
static_assert(sizeof(AgentMemory) <= kPageTableSpan);

// Then a page that the kernel will not move may be writable, and so under direct I/O.
inline std::atomic<bool> uses_protection_keys = false;

enum class AgentStep : uint8_t { kThread, kConnect, kUserfault, kJoin, kHold, kConfine };

struct AgentStart {
  JobCredentials credentials;
  AttachRequest request;
  AgentMemory* agent_memory;
  void* marker;             // A page that the agent replaces by one which names the job.
  FutexLock* mapping_lock;  // Held by the process's mapping calls.
  HoldingRing* ring;
  bool* mappings_placed;    // If not null, it is set once the kernel has no more addresses to choose for the
                            // agent.
  bool filter_allows_ring;  // The thread's seccomp filters are known not to kill for kRingCalls.

  // The outcome.
  AgentStep failed_step;
  AttachReply reply;
  int tid;
  std::atomic<uint32_t> done;
};

// Returns a socket, or -errno.
long ConnectToPager(const JobCredentials& credentials);

// The body of the agent's thread. Calls `on_started` once the outcome is known. Returns if that is a failure,
// or when the agent has retired or the job is detached.
void RunAgent(AgentStart& start, void (*on_started)(AgentStart&));
// Returns once the agent has joined the job, or has ended: 0 or an errno value.
int StartAgent(AgentStart& start);

// Returns once the thread of an agent that was told to retire, or that failed to start, is gone.
void AwaitAgentExit(int tid);

}  // namespace farheap
