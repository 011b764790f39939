#include "allocator/agent/remover.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include <utility>

#include "allocator/agent/pager_watch.h"

namespace farheap {
namespace {

constexpr size_t kStagingBytes = sizeof(AgentMemory::Staging);
constexpr int kLockCourtesySpins = 200;

void CopyPage(std::byte* to, const std::byte* from) {
  size_t bytes = kPageSize;
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

bool HoldsZeros(uint64_t address) {
  const auto* words = reinterpret_cast<const uint64_t*>(address);
  uint64_t bits = 0;
  for (size_t i = 0; i < kPageSize / sizeof bits; ++i) bits |= words[i];
  return bits == 0;
}

EvictionStatus PhaseAfter(long error) {
  switch (-error) {
    case ENOENT:
      return EvictionStatus::kAbsent;
    case EINVAL:
      return EvictionStatus::kPending;
    case EAGAIN:
    case EEXIST:
      return EvictionStatus::kSkipped;
    default:
      return EvictionStatus::kRefused;
  }
}

}  // namespace

Remover::Remover(AgentMemory& agent_memory, FutexLock& mapping_lock, int userfault, int pager_pipe, int tid,
                 bool can_move)
    : channel_(agent_memory.channel),
      mapping_lock_(mapping_lock),
      userfault_(userfault),
      pager_pipe_(pager_pipe),
      tid_(tid),
      can_move_(can_move),
      data_{agent_memory.staging, PROT_READ | PROT_WRITE},
      code_{agent_memory.code_staging, PROT_READ | PROT_WRITE | PROT_EXEC} {}

bool Remover::CarryBatch() {
  const uint32_t first = finished_ % AgentChannel::kOrders;
  const uint32_t count =
      std::min({channel_.issued - finished_, AgentChannel::kBatch, AgentChannel::kOrders - first});
  if (count == 0) return false;
  Carry(first, count);
  channel_.finished = finished_ += count;
  return true;
}

void Remover::Carry(uint32_t first, uint32_t count) {
  const uint32_t end = first + count;
  if (can_move_) Unshare(first, end);
  if (!can_move_ || MoveAll(first, end, data_)) {
    // The holder may be waiting for these very orders.
    const timespec patience{0, 2'000'000};
    const bool locked = mapping_lock_.Lock(&patience);
    const bool open = locked && channel_.mapping_calls == 0;
    // No mprotect can come between the last refusal and the drop now.
    if (open && (!can_move_ || (MoveAll(first, end, data_) && MoveAll(first, end, code_))))
      DropAll(first, end);
    if (locked) mapping_lock_.Unlock();
    End({first, count}, EvictionStatus::kPending,
        open ? EvictionStatus::kSkipped : EvictionStatus::kLockBusy);
  }
  Empty(data_);
  if (code_.ready) {
    Empty(code_);
    code_.ready = false;
    RawSyscall(SYS_mprotect, code_.pages, kStagingBytes, PROT_NONE);
  }
}

uint32_t Remover::PendingNeighbours(uint32_t first, uint32_t end) const {
  const Order* orders = channel_.orders;
  uint32_t count = 0;
  while (first + count < end && orders[first + count].phase == EvictionStatus::kPending &&
         orders[first + count].address == orders[first].address + count * kPageSize) {
    ++count;
  }
  return count;
}

Remover::Run Remover::Take(Run run, EvictionStatus phase) {
  for (uint32_t i = 0; i < run.count; ++i) {
    EvictionStatus expected = EvictionStatus::kPending;
    if (!channel_.orders[run.first + i].phase.compare_exchange_strong(expected, phase)) return {run.first, i};
  }
  return run;
}

void Remover::End(Run run, EvictionStatus from, EvictionStatus to) {
  for (uint32_t i = run.first; i < run.first + run.count; ++i) {
    EvictionStatus expected = from;
    channel_.orders[i].phase.compare_exchange_strong(expected, to);
  }
}

void Remover::TakeEventLock(EventLock from, EventLock to) {
  const auto take = [&] {
    EventLock expected = from;
    return channel_.lock.compare_exchange_strong(expected, to);
  };
  for (int spins = 0; spins < 2 * kLockCourtesySpins; ++spins) {
    if (take()) return;
    if (spins > kLockCourtesySpins) RawSyscall(SYS_sched_yield);
    __builtin_ia32_pause();
  }
  const PagerWatch watch(pager_pipe_);
  while (!take()) RawSyscall(SYS_sched_yield);
}

void Remover::LockEvents() {
  for (int spins = 0; channel_.pager_wants_lock && spins < kLockCourtesySpins; ++spins)
    __builtin_ia32_pause();
  channel_.move.mode = kUffdMoveDontWake;
  channel_.move.moved = 0;
  TakeEventLock(EventLock::kFree, EventLock::kAgent);
}

void Remover::Unshare(uint32_t first, uint32_t end) {
  if (std::none_of(channel_.orders + first, channel_.orders + end,
                   [](const Order& order) { return order.unshare; }))
    return;
  const PagerWatch watch(pager_pipe_);
  for (uint32_t i = first; i < end;) {
    const uint32_t limit = PendingNeighbours(i, end);
    uint32_t count = 0;
    while (count < limit && channel_.orders[i + count].unshare) ++count;
    if (count > 0)
      RawSyscall(SYS_madvise, channel_.orders[i].address, count * kPageSize, MADV_POPULATE_WRITE);
    i += std::max(count, 1U);
  }
}

bool Remover::MoveAll(uint32_t first, uint32_t end, Staging& staging) {
  bool refused = false;
  uint32_t singly_until = first;
  for (uint32_t i = first; i < end;) {
    Run run{i, PendingNeighbours(i, i < singly_until ? i + 1 : end)};
    if (run.count > 0 && !Prepare(staging, run.count)) {
      // Where no mapping may be writable and executable, the orders cannot be for such a one either.
      if (&staging == &code_) return true;
      End({i, end - i}, EvictionStatus::kPending, EvictionStatus::kRefused);
      return false;
    }
    const long moved = run.count > 0 ? Move(run, staging) : 0;
    if (moved == -EAGAIN) {
      End(run, EvictionStatus::kPending, EvictionStatus::kSkipped);
    } else if (run.count > 1 && moved < 0) {
      singly_until = i + run.count;  // The run may cross from one mapping into another.
      continue;
    }
    if (channel_.low_pressure.load(std::memory_order_relaxed) && moved == 1) RawSyscall(SYS_sched_yield);
    refused = refused || moved == -EINVAL;
    i += static_cast<uint32_t>(std::max(moved, 1L));
  }
  return refused;
}

long Remover::Move(Run run, Staging& staging) {
  const bool single = run.count == 1;
  std::byte* target = staging.pages + staging.used * kPageSize;
  Order* orders = channel_.orders + run.first;
  for (uint32_t i = 0; i < run.count; ++i)
    orders[i].staging = reinterpret_cast<uintptr_t>(target + i * kPageSize);
  LockEvents();
  run = Take(run, EvictionStatus::kMoving);
  UffdMove& move = channel_.move;
  move.dst = orders->staging;
  move.src = orders->address;
  move.len = run.count * kPageSize;
  const long error = run.count > 0 ? RawSyscall(SYS_ioctl, userfault_, kUffdMoveIoctl, &move) : 0;
  const uint32_t moved =
      CountMoved(run, static_cast<uint32_t>(std::max<int64_t>(move.moved, 0) / kPageSize), error);
  for (uint32_t i = 0; i < moved; ++i) {
    if (orders[i].dirty) CopyPage(channel_.contents[run.first + i], target + i * kPageSize);
    orders[i].phase.store(EvictionStatus::kMoved, std::memory_order_release);
  }
  const bool revoked = std::atomic_ref(move.mode) == AgentChannel::kRevoked;
  const EvictionStatus rest = revoked  ? EvictionStatus::kSkipped
                              : single ? PhaseAfter(error)
                                       : EvictionStatus::kPending;
  End({run.first + moved, run.count - moved}, EvictionStatus::kMoving, rest);
  TakeEventLock(EventLock::kAgent, EventLock::kFree);
  // Looking at a place that is empty puts the page of zeros there.
  staging.used += run.count;
  if (error == -EEXIST) staging.ready = false;
  return moved > 0 ? moved : error;
}

// Some kernels move more pages than they report, so after a short move the staging area itself is read.
// Pages move in order, and a clean page is never all zeros.
uint32_t Remover::CountMoved(Run run, uint32_t reported, long error) {
  Order* orders = channel_.orders + run.first;
  uint32_t moved = reported;
  uint32_t looked = reported;
  for (; looked < run.count; ++looked) {
    if (!HoldsZeros(orders[looked].staging)) {
      moved = looked + 1;
    } else if (!orders[looked].dirty) {
      break;
    }
  }
  // These errors name a cause that was there before the move, so they excuse no page that is missing.
  if (moved == 0 && (error == -ENOENT || error == -EINVAL)) return 0;
  for (uint32_t i = moved; i < looked; ++i) orders[i].may_be_zeros = true;
  return moved;
}

bool Remover::Prepare(Staging& staging, uint32_t pages) {
  if (staging.ready && staging.used + pages > AgentChannel::kBatch) Empty(staging);
  if (staging.ready) return true;
  RawSyscall(SYS_munlock, staging.pages, kStagingBytes);
  if (&staging == &code_ && RawSyscall(SYS_mprotect, staging.pages, kStagingBytes, staging.protection) != 0)
    return false;
  staging.used = AgentChannel::kBatch;
  Empty(staging);
  return staging.ready;
}

// While the area is not registered, dropping its pages raises no event.
void Remover::Empty(Staging& staging) {
  if (std::exchange(staging.used, 0) == 0) return;
  const uffdio_register area{.range = {reinterpret_cast<uintptr_t>(staging.pages), kStagingBytes},
                             .mode = UFFDIO_REGISTER_MODE_WP};
  uffdio_register again = area;
  RawSyscall(SYS_ioctl, userfault_, UFFDIO_UNREGISTER, &area.range);
  staging.ready = RawSyscall(SYS_madvise, staging.pages, kStagingBytes, MADV_DONTNEED) == 0 &&
                  RawSyscall(SYS_ioctl, userfault_, UFFDIO_REGISTER, &again) == 0;
}

void Remover::DropAll(uint32_t first, uint32_t end) {
  channel_.wants_to_drop = can_move_;
  if (can_move_ && (uses_protection_keys || channel_.protections != channel_.protections_without_pins)) {
    const bool lasting = uses_protection_keys || channel_.pins_found;
    return End({first, end - first}, EvictionStatus::kPending,
               lasting ? EvictionStatus::kKept : EvictionStatus::kLockBusy);
  }
  const PagerWatch watch(pager_pipe_);
  for (uint32_t i = first; i < end;) {
    const Run run{i, PendingNeighbours(i, end)};
    if (run.count > 0 && !Drop(run)) {
      for (uint32_t one = i; one < i + run.count; ++one) Drop({one, 1});
    }
    i += std::max(run.count, 1U);
  }
}

bool Remover::Drop(Run wanted) {
  const Run run = Take(wanted, EvictionStatus::kCopying);
  if (const long error = run.count > 0 ? Save(run) : 0; error != 0) {
    const EvictionStatus failed = error == -EAGAIN ? EvictionStatus::kSkipped : EvictionStatus::kKept;
    End(run, EvictionStatus::kCopying, wanted.count > 1 ? EvictionStatus::kPending : failed);
    return false;
  }
  // The pager may have cancelled any of them meanwhile, to let a write through.
  for (uint32_t i = run.first, end = run.first + run.count; i < end; ++i) {
    const uint32_t first = i;
    for (EvictionStatus expected = EvictionStatus::kCopying;
         i < end && channel_.orders[i].phase.compare_exchange_strong(expected, EvictionStatus::kSaved);) {
      ++i;
    }
    if (i == first) continue;
    RawSyscall(SYS_madvise, channel_.orders[first].address, (i - first) * kPageSize, MADV_DONTNEED);
    End({first, i - first}, EvictionStatus::kSaved, EvictionStatus::kDropTried);
  }
  return run.count == wanted.count;
}

long Remover::Save(Run run) const {
  const uint64_t address = channel_.orders[run.first].address;
  const size_t bytes = run.count * kPageSize;
  // This changes nothing, but fails if the range is locked.
  if (const long error = RawSyscall(SYS_msync, address, bytes, MS_INVALIDATE); error != 0) return error;
  uffdio_writeprotect protect{{address, bytes}, UFFDIO_WRITEPROTECT_MODE_WP};
  if (const long error = RawSyscall(SYS_ioctl, userfault_, UFFDIO_WRITEPROTECT, &protect); error != 0)
    return error;
  bool dirty = false;
  for (uint32_t i = 0; i < run.count; ++i) dirty = dirty || channel_.orders[run.first + i].dirty;
  if (!dirty) return 0;
  // A plain copy would crash on a page that has been made unreadable.
  const iovec to{channel_.contents[run.first], bytes};
  const iovec from{reinterpret_cast<void*>(address), bytes};
  return RawSyscall(SYS_process_vm_readv, tid_, &to, 1, &from, 1, 0) == static_cast<long>(bytes) ? 0
                                                                                                 : -EFAULT;
}

}  // namespace farheap
