#include "pager/linux/agent_link.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "pager/linux/process_scan.h"

namespace farheap {
namespace {

// How long faults wait for an agent that is not known to be stopped.
constexpr Duration kStuckAfter = std::chrono::seconds(3);

Duration CpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

AgentLink::AgentLink(Fd socket, Mapping channel, Fd memory, Fd pipe, pid_t pid, pid_t tid)
    : socket_(std::move(socket)),
      channel_(std::move(channel)),
      memory_(std::move(memory)),
      pipe_(std::move(pipe)),
      pid_(pid),
      tid_(tid) {
  this->channel().protections = 1;
}

AgentLink::~AgentLink() { channel().closed = true; }

uint16_t AgentLink::Add(Record record, bool dirty, bool unshare) {
  const auto index = static_cast<uint16_t>(issued_++ % AgentChannel::kOrders);
  records_[index] = record;
  records_[index].open = true;
  Order& order = channel().orders[index];
  order.address = record.page << kPageShift;
  order.dirty = dirty;
  order.unshare = unshare;
  order.may_be_zeros = false;
  order.phase.store(EvictionStatus::kPending, std::memory_order_relaxed);
  return index;
}

void AgentLink::Publish(Time now) {
  if (published_ == issued_) return;
  if (published_ == collected_) progress_at_ = now;
  if (now >= pin_check_at_ && channel().wants_to_drop.exchange(false)) LookForPins(now);
  channel().issued.store(published_ = issued_);
  if (channel().agent_asleep.exchange(false)) Send(AgentMessage::kLook);
}

void AgentLink::LookForPins(Time now) {
  const Duration before = CpuTime();
  const uint32_t protections = channel().protections;
  const bool pinned = MayHavePinnedMemory(pid_);
  channel().protections_without_pins = pinned ? protections - 1 : protections;
  channel().pins_found = pinned;
  // The look takes long in a process with many descriptors.
  pin_check_at_ = now + 20 * (CpuTime() - before);
}

void AgentLink::Rest(Time idle_since) {
  if (busy() || progress_at_ > idle_since || std::exchange(rested_at_, issued_) == issued_) return;
  madvise(channel().contents, sizeof(AgentChannel::contents), MADV_REMOVE);
}

bool AgentLink::DetectStall(Time now) {
  if (stalled_ || !busy() || now - std::max(progress_at_, checked_at_) < kStallCheckInterval) return false;
  checked_at_ = now;
  stalled_ = now - progress_at_ > kStuckAfter || AgentStopped();
  return stalled_;
}

bool AgentLink::AgentStopped() const { return ThreadIsStopped(pid_, kAgentThreadName); }

bool AgentLink::TryLock() {
  EventLock expected = EventLock::kFree;
  unlock_to_ = EventLock::kFree;
  const bool locked = channel().lock.compare_exchange_strong(expected, EventLock::kPager);
  channel().pager_wants_lock.store(!locked, std::memory_order_relaxed);
  return locked || (stalled_ && SeizeLock());
}

void AgentLink::Unlock() { channel().lock.store(unlock_to_, std::memory_order_release); }

// A thread in munmap cannot stop until its event is read, so a lock that a stopped agent kept would
// leave a debugger or a shell waiting for ever.
bool AgentLink::SeizeLock() {
  EventLock expected = EventLock::kAgent;
  if (!channel().lock.compare_exchange_strong(expected, EventLock::kSeized)) return false;
  unlock_to_ = EventLock::kAgent;
  std::atomic_ref(channel().move.mode).store(AgentChannel::kRevoked);
  // A stopped thread is in no system call, so its move has either happened or will now be refused.
  if (!AgentStopped()) {
    Unlock();
    return false;
  }
  FinishInterruptedMove();
  return true;
}

bool AgentLink::ReadMemory(uint64_t address, std::span<std::byte> into) const {
  if (!memory_) return ReadProcessFile(pid_, "mem", address, into);
  return pread(memory_.get(), into.data(), into.size(), static_cast<off_t>(address)) == std::ssize(into);
}

void AgentLink::FinishInterruptedMove() {
  for (uint16_t index = 0; index < AgentChannel::kOrders; ++index) {
    Order& order = channel().orders[index];
    EvictionStatus before = order.phase.load();
    if (!records_[index].open ||
        (before != EvictionStatus::kMoving && before != EvictionStatus::kInterrupted))
      continue;
    // A clean page is stored already. If it did stay, it is still write-protected.
    EvictionStatus after = order.dirty ? EvictionStatus::kInterrupted : EvictionStatus::kMoved;
    std::array<std::byte, kPageSize> bytes;
    if (order.dirty && ReadMemory(order.staging, bytes)) {
      const bool zeros = IsAllZero(bytes);
      if (zeros) order.may_be_zeros = true;
      if (!zeros) std::copy(bytes.begin(), bytes.end(), channel().contents[index]);
      after = zeros ? EvictionStatus::kCancelled : EvictionStatus::kMoved;
    }
    order.phase.compare_exchange_strong(before, after);
  }
}

void AgentLink::Send(AgentMessage message) const { send(socket(), &message, 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

bool AgentLink::Listen() const {
  char byte = 0;
  const ssize_t size = recv(socket(), &byte, 1, MSG_DONTWAIT);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

bool AgentLink::PrepareToSleep() const {
  if (!busy()) return true;
  channel().pager_asleep.store(true);
  return channel().finished.load() == collected_;
}

}  // namespace farheap
