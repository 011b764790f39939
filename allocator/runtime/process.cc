#include "allocator/runtime/process.h"

#include <sys/mman.h>
#include <sys/single_threaded.h>

#include <csignal>
#include <new>
#include <utility>

#include "allocator/runtime/descriptors.h"
#include "allocator/runtime/sandbox.h"

namespace farheap {

constinit Process this_process;

namespace {

// jemalloc starts with this much for its own tables, and touches little of it.
constexpr uint64_t kHeapTables = 6 * kMiB;
constexpr uint64_t kLeastWorthAttaching = 3 * kMiB;
constexpr uint64_t kAlwaysWorthAttaching = 8 * kMiB;
constexpr int kStarvationPauses = 20;
constexpr uint64_t kUnblockable = 1U << (SIGKILL - 1U) | 1U << (SIGSTOP - 1U);

// Whether this thread is between Lock and Unlock, and whether it has blocked signals for that.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool locking = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool open_to_signals = false;

// A lone thread shares its locks only with the agent, which holds one briefly and never waits long for it.
bool MustSpin() { return __libc_single_threaded != 0 && !MayCall(ExtraCall::kFutex); }

}  // namespace

void Process::Lock() {
  const AgentChannel* channel = link_.channel();
  for (int i = 0; channel != nullptr && channel->faults_starved && !channel->closed && i < kStarvationPauses;
       ++i) {
    const timespec pause{0, 20'000};
    if (MayCall(ExtraCall::kSleep)) RawSyscall(SYS_nanosleep, &pause, nullptr);
  }
  const uint64_t blocked = ~unhandled_signals_.load(std::memory_order_relaxed);
  uint64_t saved = 0;
  const bool was_open = open_to_signals;
  open_to_signals = !MayCall(ExtraCall::kBlockSignals) ||
                    RawSyscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &saved, sizeof saved) != 0;
  // A child of clone may share these variables. Only a signal handler also has the mask of the lock's holder.
  if (locking && (was_open || (blocked & ~saved) == kUnblockable)) {
    StopProcess(
        "farheap: cannot map memory in a signal handler that has interrupted another mapping call; "
        "set the handler through libc, and allow rt_sigprocmask in any seccomp filter\n");
  }
  locking = true;
  lock_.Lock();
  saved_signals_ = saved;
  held_mapping_lock_ = link_.mapping_lock();
  // An agent that was killed may never let go.
  const timespec patience{0, 100'000'000};
  while (held_mapping_lock_ != nullptr &&
         !(MustSpin() ? held_mapping_lock_->TryLock() : held_mapping_lock_->Lock(&patience)) &&
         !link_.orphaned()) {
  }
  NoticeDetach();
}

bool Process::NoticeDetach() {
  if (!link_.NoticeDetach()) return false;
  if (attached() && !link_.reply().follows_forks) ShowToForks();
  state_ = State::kGivenUp;
  return true;
}

void Process::ShowToForks() {
  ranges().ForEach(kAllBytes, [](ByteRange part, Traits traits) {
    if (!traits.dont_fork) RawSyscall(SYS_madvise, part.begin, part.size(), MADV_DOFORK);
  });
}

void Process::AttachFromOutside() {
  lock_.Lock();
  held_mapping_lock_ = link_.mapping_lock();
  if (held_mapping_lock_ != nullptr) held_mapping_lock_->Lock();
  AttachOrWarn();
  if (held_mapping_lock_ != nullptr) held_mapping_lock_->Unlock(true);
  lock_.Unlock();
}

void Process::Unlock() {
  const uint64_t saved = saved_signals_;
  if (held_mapping_lock_ != nullptr) held_mapping_lock_->Unlock(!MustSpin());
  lock_.Unlock();
  locking = false;
  if (!std::exchange(open_to_signals, false))
    RawSyscall(SYS_rt_sigprocmask, SIG_SETMASK, &saved, nullptr, sizeof saved);
}

void Process::Own() { pid_ = static_cast<pid_t>(RawSyscall(SYS_getpid)); }

TraitMap& Process::ranges() {
  if (ranges_ == nullptr) ranges_ = new (range_storage_) TraitMap;
  return *ranges_;
}

long Process::RefuseWithoutAgent() {
  if (!std::exchange(said_agentless_, true))
    Warn(" is refused fork advice, guard pages and merging on far memory: ",
         "it has no agent to report them; make children with libc's fork");
  return -EINVAL;
}

uint64_t Process::FarBytes(ByteRange addresses) {
  uint64_t bytes = 0;
  ranges().ForEach(addresses, [&](ByteRange part, Traits) { bytes += part.size(); });
  return bytes;
}

void Process::BeginMappingCall() {
  ++mapping_calls_;
  PublishMappingCalls();
}

void Process::EndMappingCall() {
  --mapping_calls_;
  PublishMappingCalls();
}

void Process::PublishMappingCalls() {
  if (AgentChannel* channel = link_.channel()) channel->mapping_calls = mapping_calls_;
}

// An agent that has inherited the lowered limit does not know what that has replaced.
void Process::PublishCoreLimit() {
  AgentChannel* channel = link_.channel();
  if (channel != nullptr && channel->replaced_core_limit == kNoDump)
    channel->replaced_core_limit = job_.facts().core_limit.known;
}

void Process::KeepLocal(std::string_view reason) {
  if (kept_local()) return;
  why_kept_local_.Add(reason);
  if (!attached()) return;
  link_.Ask(RequestKind::kKeepLocal);
  Warn(" no longer evicts, so it may exceed the budget: ", reason);
}

void Process::ExpectThreadExit(int status) {
  thread_exit_status_ = status;
  if (status < 0 || link_.channel() == nullptr) return;
  link_.channel()->thread_exit_status = status;
  link_.Ask(RequestKind::kWatchThreads);
}

bool Process::Attach(Reason& reason) {
  if (job_.under_valgrind()) return true;
  if (state_ != State::kSmall || !job_.known() || agents_forbidden_ || !owned()) {
    if (!attached()) reason.Clear().Add("this process cannot join its job");
    return attached();
  }
  const bool deadly = job_.facts().filter_kills;
  if (deadly) reason.Clear().Add("its seccomp filter would kill the agent");
  const bool opened = !deadly && link_.Open(job_, forked_, reason);
  state_ = opened ? State::kAttached : State::kGivenUp;
  if (!opened) return false;
  ChangeFar(kAllBytes, [](Traits& traits) { traits.reserved = false; });
  if (held_mapping_lock_ == nullptr) {
    held_mapping_lock_ = link_.mapping_lock();
    held_mapping_lock_->Lock();
  }
  PublishMappingCalls();
  PublishCoreLimit();
  if (kept_local()) link_.Ask(RequestKind::kKeepLocal);
  ranges().ForEach(kAllBytes, [&](ByteRange addresses, Traits) { Track(addresses, true); });
  ReportTraits(kAllBytes);
  // Found memory cannot be hidden from a fork.
  if (link_.reply().follows_forks) link_.Ask(RequestKind::kTrackedAll);
  ExpectThreadExit(thread_exit_status_);
  return true;
}

void Process::AttachOrWarn() {
  if (state_ != State::kSmall || !job_.known() || job_.under_valgrind()) return;
  CheckInheritedDescriptors();
  Reason reason;
  if (kept_local() && owned()) {
    state_ = State::kGivenUp;
    reason.Add(why_kept_local_.view());
  } else {
    Attach(reason);
  }
  if (state_ == State::kGivenUp && !link_.NoticeDetach())
    Warn(" keeps all its memory local, outside the budget: ", reason.view());
}

void Process::AttachIfLarge(uint64_t more_bytes, bool more_heap) {
  if (state_ != State::kSmall || !job_.known()) return;
  uint64_t heap = 0;
  uint64_t other = 0;
  (more_heap ? heap : other) = more_bytes;
  ranges().ForEach(kAllBytes, [&](ByteRange part, Traits traits) {
    if (!traits.reserved) (traits.heap ? heap : other) += part.size();
  });
  const uint64_t worth =
      std::clamp(job_.credentials().budget_bytes / 8, kLeastWorthAttaching, kAlwaysWorthAttaching);
  if (heap - std::min(heap, kHeapTables) + other > worth) AttachOrWarn();
}

void Process::Warn(std::string_view consequence, std::string_view reason) const {
  Reason line;
  const long pid = MayCall(ExtraCall::kGetPid) ? RawSyscall(SYS_getpid) : pid_;
  line.Add("process ").AddDecimal(static_cast<uint64_t>(pid)).Add(consequence).Add(reason);
  job_.Say(line.view());
}

// Chromium reserves its pools, and then ends if it finds a second thread.
void Process::Commit(ByteRange addresses) {
  if (state_ != State::kSmall) return;
  bool was_reserved = false;
  ChangeFar(addresses,
            [&](Traits& traits) { was_reserved = std::exchange(traits.reserved, false) || was_reserved; });
  if (was_reserved) AttachIfLarge();
}

void Process::Add(ByteRange addresses, bool populated, Traits kind) {
  ranges().Assign(addresses, {});
  if (!kind.reserved) AttachIfLarge(addresses.size(), kind.heap);
  if (state_ != State::kSmall && (link_.channel() == nullptr || link_.orphaned())) return;
  if (!MayCall(ExtraCall::kAdviseFar)) {
    if (!std::exchange(said_unadvised_, true))
      Warn(" keeps new memory local, outside the budget: ", "its seccomp filter would kill it for madvise");
    return;
  }
  ranges().Assign(addresses, {.far = true, .heap = kind.heap, .reserved = kind.reserved && !attached()});
  if (attached()) Track(addresses, populated);
}

void Process::Track(ByteRange addresses, bool populated) {
  HideFromForks(addresses);
  // KSM loses write protection.
  RawSyscall(SYS_madvise, addresses.begin, addresses.size(), MADV_UNMERGEABLE);
  // A huge page cannot leave while any part of it is held. Kernels that can move take MAP_STACK for this
  // advice.
  if (populated || !link_.reply().can_move)
    RawSyscall(SYS_madvise, addresses.begin, addresses.size(), MADV_NOHUGEPAGE);
  // What the kernel will not register simply stays local.
  if (link_.Ask(RequestKind::kTrack, addresses) != 0 || !populated) return;
  constexpr uint64_t kStep = Mailbox::kMaxAdoptPages * kPageSize;
  for (uint64_t at = addresses.begin; at < addresses.end; at += kStep)
    link_.Ask(RequestKind::kAdopt, {at, std::min(addresses.end, at + kStep)});
}

void Process::ReportTraits(ByteRange addresses) {
  has_unreported_traits_ = has_unreported_traits_ || agentless();
  ranges().ForEach(addresses, [&](ByteRange part, Traits traits) {
    if (traits.dont_fork) link_.Ask(RequestKind::kDontFork, part);
    if (traits.wipe_on_fork) link_.Ask(RequestKind::kWipeOnFork, part);
    if (traits.stack) link_.Ask(RequestKind::kPinStack, part);
    if (traits.guard) ReportGuard(part);
  });
}

void Process::ReportGuard(ByteRange addresses) {
  // Until the pager knew, it could put a page in the guard's place.
  if (link_.Ask(RequestKind::kGuard, addresses) == 0)
    RawSyscall(SYS_madvise, addresses.begin, addresses.size(), kAdviceGuardInstall);
}

void Process::HideFromForks(ByteRange addresses) {
  if (!attached() || link_.reply().follows_forks) return;
  ranges().ForEach(addresses, [](ByteRange part, Traits) {
    RawSyscall(SYS_madvise, part.begin, part.size(), MADV_DONTFORK);
  });
}

void Process::BeforeFork() {
  Lock();
  if (AgentChannel* channel = link_.channel()) channel->in_libc_fork = true;
  paged_in_ = attached() && !link_.reply().follows_forks && link_.Ask(RequestKind::kPageInAll) == 0;
  if (attached() && link_.reply().follows_forks && link_.Ask(RequestKind::kBeforeFork) != 0) link_.CatchUp();
  if (NoticeDetach()) paged_in_ = false;
  if (paged_in_) ShowToForks();
}

void Process::AfterForkInParent() {
  if (AgentChannel* channel = link_.channel()) channel->in_libc_fork = false;
  if (paged_in_) {
    HideFromForks(kAllBytes);
    link_.Ask(RequestKind::kResumeAfterFork);
  } else if (attached()) {
    // Or the pager could not tell whether the next mapping call came before the fork.
    link_.CatchUp();
  }
  Unlock();
}

void Process::AfterForkInChild(Child child) {
  // The fork has wiped the mapping lock.
  if (held_mapping_lock_ != nullptr) held_mapping_lock_->Lock();
  pid_ = 0;
  forked_ = true;
  if (child == Child::kOfLibc && !agents_forbidden_) Own();
  mapping_calls_ = 0;
  if (attached() && !paged_in_) {
    if (!link_.reply().follows_forks) {
      // The far ranges were hidden from this fork.
      link_.Disown();
      state_ = State::kGivenUp;
      ranges().Assign(kAllBytes, {});
    } else if (child == Child::kOfLibc) {
      Rejoin(true);
    } else {
      link_.GoWithoutAgent(job_);
    }
  }
  // The pager has not heard of the advice if the parent had no agent.
  ranges().ForEach(kAllBytes, [&](ByteRange part, Traits traits) {
    if (!traits.dont_fork) return;
    // A call that the preload has not seen may have taken the advice back. With markers the pager finds out.
    if (link_.reply().can_move ? link_.channel() == nullptr : link_.Ask(RequestKind::kForget, part) != 0)
      has_unreported_holes_ = true;
  });
  ChangeFar(kAllBytes, [](Traits& traits) {
    if (traits.dont_fork) traits = {};
    if (traits.wipe_on_fork) traits.guard = false;
  });
  if (!paged_in_ && std::exchange(has_unreported_traits_, false)) ReportTraits(kAllBytes);
  if (paged_in_) {
    link_.Disown();
    state_ = State::kSmall;
    AttachIfLarge();
  }
  Unlock();
}

void Process::Rejoin(bool forked) {
  if (agents_forbidden_) return link_.GoWithoutAgent(job_);
  Reason reason;
  if (!link_.Reopen(job_, forked, reason)) {
    if (!NoticeDetach()) link_.GoWithoutAgent(job_);
    if (NoticeDetach()) return;
    Warn(" can fetch but not evict, so it may exceed the budget: ", reason.view());
  }
  PublishMappingCalls();
  PublishCoreLimit();
  if (kept_local()) link_.Ask(RequestKind::kKeepLocal);
  ExpectThreadExit(thread_exit_status_);
}

}  // namespace farheap
