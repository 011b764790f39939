#include "allocator/agent/move_evictor.h"

#include <utility>

#include "common/arch/instructions.h"

namespace farheap {
namespace {

constexpr int kSpins = 200;

bool HoldsZeros(uint64_t address) {
  const auto* words = reinterpret_cast<const uint64_t*>(address);
  uint64_t bits = 0;
  for (size_t i = 0; i < kPageSize / sizeof bits; ++i) bits |= words[i];
  return bits == 0;
}

const AgentTransition& TransitionAfter(long error) {
  if (error == -ENOENT) return by_agent::kFindAbsent;
  if (error == -EINVAL) return by_agent::kTryAgain;
  return error == -EAGAIN || error == -EEXIST ? by_agent::kSkip : by_agent::kRefuse;
}

}  // namespace

void MoveEvictor::Unshare(Orders orders) {
  const auto wanted = [](const Order& order) { return order.unshare; };
  if (std::ranges::none_of(orders, wanted)) return;
  kernel_.WatchPager(true);
  while (!orders.empty()) {
    Orders run = PendingRun(orders);
    run = {run.begin(), std::ranges::find_if_not(run, wanted)};
    if (!run.empty()) kernel_.Unshare(BytesOf(run));
    orders = orders.subspan(std::max<size_t>(run.size(), 1));
  }
  kernel_.WatchPager(false);
}

void MoveEvictor::UnshareByWriting(Orders orders) {
  const auto wanted = [](const Order& order) {
    return order.unshare && order.status.is(EvictionStatus::kRefused);
  };
  if (std::ranges::none_of(orders, wanted)) return;
  kernel_.WatchPager(true);
  for (Order& order : orders) {
    if (wanted(order)) kernel_.FaultForWriting(BytesOf({&order, 1}));
  }
  kernel_.WatchPager(false);
}

bool MoveEvictor::Evict(Orders orders) {
  bool refused = false;
  for (const Order* singly_until = orders.data(); !orders.empty();) {
    const Orders run = PendingRun(orders.data() < singly_until ? orders.first(1) : orders);
    if (!run.empty() && !MakeRoom(run.size())) {
      // Where no mapping may be writable and executable, the orders cannot be for such a one either.
      if (!executable_) TakeEach(orders, by_agent::kRefuse);
      return executable_;
    }
    const long moved = run.empty() ? 0 : Move(run);
    if (moved == -EAGAIN) {
      TakeEach(run, by_agent::kSkip);
    } else if (run.size() > 1 && moved < 0) {
      singly_until = run.data() + run.size();  // The run may cross from one mapping into another.
      continue;
    }
    if (channel_.agent_yields.load(std::memory_order_relaxed) && moved == 1) kernel_.Yield();
    refused = refused || moved == -EINVAL;
    orders = orders.subspan(static_cast<size_t>(std::max(moved, 1L)));
  }
  return refused;
}

long MoveEvictor::Move(Orders run) {
  const bool single = run.size() == 1;
  for (size_t i = 0; i < run.size(); ++i)
    run[i].staging = reinterpret_cast<uintptr_t>(staging_ + (staged_ + i) * kPageSize);
  UffdMove& move = channel_.move;
  move.dst = run[0].staging;
  move.src = run[0].address;
  LockEvents();
  run = Take(run, by_agent::kStartMove);
  move.len = run.size() * kPageSize;
  const long error = run.empty() ? 0 : kernel_.Move(move);
  const size_t moved =
      CountMoved(run, static_cast<size_t>(std::max<int64_t>(move.moved, 0)) / kPageSize, error);
  // The sooner the markers are there, the less often a fork or an unmap comes first.
  const bool marks = moved > 0 && run[0].mark;
  channel_.mark.range = {move.src, moved * kPageSize};
  const bool marked = marks && kernel_.Mark(channel_.mark) == 0;
  if (marks && !marked) channel_.left_unmarked = true;
  for (Order& order : run.first(moved)) {
    order.marked = marked;
    if (order.dirty)
      CopyBytes(ContentsOf(channel_, order), reinterpret_cast<void*>(order.staging), kPageSize);
    Take({&order, 1}, by_agent::kFinishMove);
  }
  const bool revoked = std::atomic_ref(move.mode) == AgentChannel::kRevoked;
  TakeEach(run.subspan(moved), revoked  ? by_agent::kSkip
                               : single ? TransitionAfter(error)
                                        : by_agent::kTryAgain);
  ChangeEventLock(EventLock::kAgent, EventLock::kFree);
  // Looking at a place that is empty puts the page of zeros there, so no place is used twice.
  staged_ += run.size();
  if (error == -EEXIST) open_ = false;
  return moved > 0 ? static_cast<long>(moved) : error;
}

// Some kernels move more pages than they report, so after a short move the staging area itself is read. Pages
// move in order, and a clean page is never all zeros.
size_t MoveEvictor::CountMoved(Orders run, size_t reported, long error) {
  size_t moved = reported;
  size_t looked = reported;
  for (; looked < run.size(); ++looked) {
    if (!HoldsZeros(run[looked].staging)) {
      moved = looked + 1;
    } else if (!run[looked].dirty) {
      break;
    }
  }
  // These errors name a cause that was there before the move, so they excuse no page that is missing.
  if (moved == 0 && (error == -ENOENT || error == -EINVAL)) return 0;
  for (size_t i = moved; i < looked; ++i) run[i].may_be_zeros = true;
  return moved;
}

bool MoveEvictor::MakeRoom(size_t pages) {
  if (open_ && staged_ + pages <= AgentChannel::kBatch) return true;
  staged_ = 0;
  return open_ = (open_ && kernel_.EmptyStaging(staging_)) || kernel_.OpenStaging(staging_, executable_);
}

void MoveEvictor::FreeStaged() {
  if (std::exchange(staged_, 0) > 0) open_ = kernel_.EmptyStaging(staging_);
  if (executable_ && std::exchange(open_, false)) kernel_.CloseExecutableStaging(staging_);
}

void MoveEvictor::LockEvents() {
  for (int spins = 0; channel_.pager_wants_lock && spins < kSpins; ++spins) CpuRelax();
  channel_.move.mode = kUffdMoveDontWake;
  channel_.move.moved = 0;
  channel_.mark.mode = UFFDIO_WRITEPROTECT_MODE_WP;
  ChangeEventLock(EventLock::kFree, EventLock::kAgent);
}

void MoveEvictor::ChangeEventLock(EventLock from, EventLock to) {
  int spins = 0;
  for (EventLock expected = from; !channel_.lock.compare_exchange_strong(expected, to); expected = from) {
    if (++spins == 2 * kSpins) kernel_.WatchPager(true);
    spins > kSpins ? kernel_.Yield() : CpuRelax();
  }
  if (spins >= 2 * kSpins) kernel_.WatchPager(false);
}

}  // namespace farheap
