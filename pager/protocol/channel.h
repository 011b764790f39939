#pragma once

// The memory that the pager shares with one process. docs/internals/architecture.md explains the rules.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/base/page.h"
#include "common/base/range.h"
#include "pager/protocol/order_states.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {

// Tells the agent to take one page out of its process.
struct Order {
  uint64_t address;
  uint64_t staging;  // Where the page is being moved to. Set before kMoving.
  OrderStatus status;
  // A move failed and left zeros at `staging`, so the page either stayed or was all zeros.
  bool may_be_zeros;
  bool dirty;      // The bytes are wanted.
  bool unshare;    // A fork may have shared the page.
  bool mark;       // Leave a marker in the page's place.
  bool marked;     // The agent has done so.
  bool move_only;  // No lock keeps its mapping from being replaced.
};

// Keeps a move apart from the reading of an event, after which its address could mean other memory.
enum class EventLock : uint32_t {
  kFree,
  kAgent,
  kPager,
  kSeized,  // Borrowed from an agent that a signal stopped.
};

// libfarheap passes these to a preload that may be of another release, so new ones go at the end.
enum class RequestKind : uint32_t {
  kTrack,   // Make the range far.
  kForget,  // The range has gone without an event.
  kAdopt,   // Count the pages that the range has already.
  kDontFork,
  kDoFork,
  kWipeOnFork,
  kKeepOnFork,
  kPin,
  kUnpin,
  kPinStack,  // Until the memory is given back to the kernel.
  kUnpinStack,
  kHoldLocal,  // Evict nothing at these addresses from any process, until kReleaseHold.
  kReleaseHold,
  kPrefetch,
  kEvict,
  kPause,      // Evict nothing from this process until kResume.
  kPageInAll,  // kPause, and fetch every far page.
  kResume,
  kResumeAfterFork,
  kRetire,        // End the agent. A new one may take its place.
  kWatchThreads,  // End the process once the agent is all that is left of it.
  kCount,         // Fill in `counts`.
  kWriteStatistics,
  kUnmapRefused,  // A call on the range failed, so what is still mapped there has its old contents.
  kGuard,         // The range has become guard pages, which raises no event.
  kUnguard,
  kMarkDirty,         // Write protection may have been lost.
  kKeepLocal,         // Never again evict from this process or its children.
  kBeforeFork,        // Write-protect the pages that the fork will share.
  kTrackedAll,        // Any mapping that has not been reported by now is unknown to the preload.
  kCheckRoom,         // Fails with ENOMEM if the process's far pages would not fit under the memory limit.
  kCheckRoomForFork,  // The same, with one warning for the job if there are any.
  kGrown,             // A far mapping has grown over the range, which raises no event.
};

struct JobCounts {
  uint64_t faults;
  uint64_t pages_fetched;
  uint64_t pages_prefetched;
  uint64_t pages_evicted;
  uint64_t pages_written;
  uint64_t local_bytes;
  uint64_t peak_local_bytes;
  uint64_t budget_bytes;
  uint64_t remote_bytes;
  uint64_t pages_degraded;
};

// Holds the one request that the process's threads can have open.
struct Mailbox {
  // More would keep other processes' faults waiting.
  static constexpr size_t kMaxAdoptPages = 32768;

  std::atomic<bool> open;
  RequestKind kind;
  ByteRange addresses;  // Whole pages.
  int32_t error;
  JobCounts counts;
};

// What a call of the preload's may raise events for.
struct AnnouncedCall {
  ByteRange unmapped;
  ByteRange target;  // Of an mremap.
  ByteRange discarded;
};

struct AgentChannel {
  static constexpr uint32_t kOrders = 256;
  static constexpr uint32_t kBatch = 64;
  // More than the pager reads events of at once.
  static constexpr uint32_t kAnnouncedCalls = 64;
  // In `move.mode` and `mark.mode`, makes the kernel refuse a call that a stopped agent was about to ask for.
  static constexpr uint64_t kRevoked = UINT64_MAX;

  // Order number N lies at N % kOrders.
  alignas(64) std::atomic<uint32_t> issued;
  // This order has the first of `contents`, and the later ones follow it. It changes only while no order is
  // under way. So an agent that keeps up uses the same few buffers again and again.
  std::atomic<uint32_t> first_buffer_of;
  std::atomic<bool> pager_asleep;
  std::atomic<bool> pager_wants_lock;
  alignas(64) std::atomic<uint32_t> finished;
  std::atomic<bool> agent_asleep;
  alignas(64) std::atomic<EventLock> lock;
  // Non-zero once the budget binds: the most freed memory that the heap should keep for reuse.
  alignas(64) std::atomic<uint64_t> idle_heap_limit;
  // No page can come or go while an event is open. This asks for a gap between mapping calls.
  std::atomic<bool> faults_starved;
  // How many calls that may unmap or discard memory the preload is making. It reports their outcome before
  // it counts them off.
  std::atomic<uint32_t> mapping_calls;
  // Those that name far memory are announced, once they are counted. Call number N lies at N %
  // kAnnouncedCalls.
  std::atomic<uint32_t> calls_announced;
  // Set under the event lock, when the kernel has refused to mark a page that has left.
  std::atomic<bool> left_unmarked;
  // A drop cannot see pins, and a pinned page can be made read-only. So the process counts its mprotect
  // calls, and the pager notes the count at which it last found the process to have no pinned memory.
  std::atomic<bool> wants_to_drop;
  std::atomic<uint32_t> protections;
  std::atomic<uint32_t> protections_without_pins;
  std::atomic<bool> pins_found;        // By the last look.
  std::atomic<uint64_t> hidden_bytes;  // How much far memory the process has made PROT_NONE so far.
  // There is room to spare, so the agent can work in the gaps that the program's faults leave.
  std::atomic<bool> agent_yields;
  std::atomic<bool> watch_threads;            // Set by kWatchThreads.
  std::atomic<int> thread_exit_status;        // As wait reports it; for AgentMessage::kAlone.
  std::atomic<uint64_t> replaced_core_limit;  // See CoreLimit::Forbid.
  std::atomic<bool> dumps_allowed;            // Every page is home, so the agent puts that limit back.
  std::atomic<bool> detached;  // Every page is home, and the pager is ending. Set before `closed`.
  // The process is in libc's fork, whose child ends by itself if it finds the pager gone.
  std::atomic<bool> in_libc_fork;
  // The pager has accepted the agent's request to join. Only its death can keep it from replying.
  std::atomic<bool> accepted;
  std::atomic<bool> closed;  // The agent has gone, though a process that shares its memory may not have.
  alignas(64) UffdMove move;
  uffdio_writeprotect mark;
  alignas(64) Order orders[kOrders];
  alignas(64) Mailbox mailbox;
  AnnouncedCall calls[kAnnouncedCalls];
  alignas(kPageSize) std::byte contents[kOrders][kPageSize];

  // The caller holds the process's lock.
  void Announce(const AnnouncedCall& call) {
    calls[calls_announced % kAnnouncedCalls] = call;
    ++calls_announced;
  }
};

// The program's threads have no descriptor, so they call the pager by faulting on these pages.
enum SignalPage : uint8_t {
  kTokenPage,  // Reads as the token of its address space, or as zero if the pager has died.
  // The same. A process reads it when it has to go on without an agent.
  kNoAgentPage,
  // Read only after a token of zero, and kept by a fork. It is not zero if the job was detached.
  kDetachedPage,
  // A write to either doorbell faults, or else a write to the other does.
  kFirstDoorbell,
  kSecondDoorbell,
  kSignalPages,  // The page after them is that of the address space's gate.
};

// Single bytes on the agent's socket.
enum class AgentMessage : char {
  kLook = 'l',
  kRetire = 'r',
  kAlone = 'a',   // The program's threads have all ended.
  kDetach = 'd',  // Every page is home. The agent cleans up and ends, and the program runs on.
  kStop = 's',    // The reason has been printed.
};

inline constexpr int kLostPageStatus = 74;
inline constexpr int kOwnFailureStatus = 125;
inline constexpr std::string_view kPagerAndSupervisorDied =
    "the pager and its supervisor died, so this process's far pages are lost and it is being stopped; look "
    "for "
    "what killed them";
inline constexpr char kAgentThreadName[] = "farheap-agent";

}  // namespace farheap
