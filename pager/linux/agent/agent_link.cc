#include "pager/linux/agent/agent_link.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "pager/linux/hazards/swap.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {

bool AgentLink::Listen() const {
  char byte = 0;
  const ssize_t size = recv(agent_.socket.get(), &byte, 1, MSG_DONTWAIT);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

void AgentLink::Send(AgentMessage message) {
  send(agent_.socket.get(), &message, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}
bool AgentLink::Stopped() { return ThreadIsStopped(pid(), kAgentThreadName); }
bool AgentLink::Alone() { return OneThreadLeft(pid()); }

bool AgentLink::ReadMemory(uint64_t address, std::span<std::byte> into) {
  if (agent_.memory)
    return pread(agent_.memory.get(), into.data(), into.size(), static_cast<off_t>(address)) ==
           std::ssize(into);
  // The file of a process that is not dumpable belongs to root, and this call needs only CAP_SYS_PTRACE.
  const iovec to{into.data(), into.size()};
  const iovec from{reinterpret_cast<void*>(address), into.size()};
  return process_vm_readv(pid(), &to, 1, &from, 1, 0) == std::ssize(into) ||
         ReadProcessFile(pid(), "mem", address, into);
}

AgentPort::PinSearch AgentLink::FindPins() {
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  const bool pinned = MayHavePinnedMemory(pid());
  return {pinned, CpuTime(CLOCK_THREAD_CPUTIME_ID) - before};
}

Clearance AgentLink::LookForHazards() {
  // Swap can be turned on at any time, and a process can change its cgroup.
  if (moves_ && RunningKernelMovesSwappedPagesWrongly() && Clock::now() >= check_swap_at_) {
    if (MayHaveSwappedPages("", std::to_string(pid()))) return {Clearance::Verdict::kNotNow, kSwapDanger};
    check_swap_at_ = Clock::now() + std::chrono::milliseconds(20);
  }
  return hazards_ ? hazards_->Look() : Clearance();
}

void AgentLink::FreeBuffers() { madvise(channel().contents, sizeof(AgentChannel::contents), MADV_REMOVE); }

}  // namespace farheap
