#pragma once

#include <sys/types.h>

#include "allocator/runtime/node_allocator.h"
#include "allocator/runtime/pager_link.h"
#include "common/base/range_map.h"

namespace farheap {

// What is known of a range of addresses.
struct Traits {
  bool far = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;
  bool guard = false;
  bool stack = false;
  bool heap = false;
  bool reserved = false;   // It has never been accessible. Kept only until the process attaches.
  bool altered = false;    // Heap that the program has protected, locked or advised.
  bool unmapping = false;  // A call that runs without the lock may unmap it.
  // Not zero for heap that realloc has moved here. Each move is a mapping of its own, and has its own number.
  uint16_t piece = 0;

  bool operator==(const Traits&) const = default;
};

using TraitMap = RangeMap<uint64_t, Traits, NodeAllocator>;

// The part of a job that lives in one process: which of its memory is far, and whether the pager knows.
// Nothing here allocates or changes errno. Calls that do not say otherwise need the lock.
class Process {
 public:
  enum class Child : uint8_t {
    kOfLibc,
    // It may end by the exit of its one thread, which an agent would outlive.
    kRaw,
  };

  // Blocks signals too, because a handler may map memory. Where a seccomp filter forbids that, such a handler
  // stops the process.
  void Lock();
  void Unlock();
  // The kernel drops a signal that is ignored, unless its thread has it blocked. Then it interrupts another
  // thread's call. So Lock leaves these signals alone. Neither call needs the lock.
  void NoteUnhandledSignal(int number) { unhandled_signals_ |= uint64_t{1} << (number - 1); }
  void NoteHandledSignal(int number) { unhandled_signals_ &= ~(uint64_t{1} << (number - 1)); }

  // These need no lock. Only the process that calls Own can attach: a vfork child cannot.
  void Own();
  bool owned() const { return RawSyscall(SYS_getpid) == pid_; }
  JobSetup& job() { return job_; }

  PagerLink& link() { return link_; }
  TraitMap& ranges();
  // Whether the pager serves this address space, with an agent or without.
  bool attached() const { return state_ == State::kAttached; }
  // Attached, but with no way to tell the pager anything.
  bool agentless() const { return attached() && link_.channel() == nullptr; }
  // False once it is certain that no page will ever leave. Needs no lock.
  bool MayPage() const { return state_ != State::kGivenUp && job_.known(); }
  uint64_t FarBytes(ByteRange addresses);
  // For a call that the pager would have to hear of. Says so once, and returns -EINVAL.
  long RefuseWithoutAgent();
  // Whether the pager may still have pages where a fork has left a mapping out.
  bool has_unreported_holes() const { return has_unreported_holes_ && agentless(); }

  // Around a call that may unmap or discard memory, and the report of its outcome.
  void BeginMappingCall();
  void EndMappingCall();
  // The process uses something that eviction would corrupt, so from now on nothing leaves.
  void KeepLocal(std::string_view reason);

  // The last thread may end without ending the process. The agent should then do so, with this wait status.
  void ExpectThreadExit(int status);
  // A seccomp filter would kill any agent that is started from now on.
  void ForbidNewAgents() { agents_forbidden_ = true; }
  void Warn(std::string_view consequence, std::string_view reason) const;

  // Attaches now, if it has not. On failure the process stays local for good.
  bool Attach(Reason& reason);
  // The same, but a failure is a warning.
  void AttachOrWarn();
  // The same, on a thread that the pager has started. It takes the lock, and uses no thread-local storage.
  void AttachFromOutside();
  // Attaches if `more_bytes` would make the process big enough to matter.
  void AttachIfLarge(uint64_t more_bytes = 0, bool more_heap = false);

  // Makes a new private anonymous mapping far. `populated` says that it may have pages already.
  // `kind` may have `heap` and `reserved`.
  void Add(ByteRange addresses, bool populated, Traits kind);
  // The range is about to become accessible, so it counts towards attaching.
  void Commit(ByteRange addresses);
  // Tells the pager what it cannot learn from the kernel about the far parts of a range.
  void ReportTraits(ByteRange addresses);
  void ReportGuard(ByteRange addresses);
  // Calls `change(Traits&)` for the far parts of a range.
  template <typename Change>
  void ChangeFar(ByteRange addresses, Change change) {
    ranges().Update(addresses, [&](Traits& traits) {
      if (traits.far) change(traits);
    });
  }
  void AskOfFarParts(RequestKind kind, ByteRange addresses) {
    ranges().ForEach(addresses, [&](ByteRange part, Traits) { link_.Ask(kind, part); });
  }
  // Where the pager cannot follow a fork, keeps far ranges from a child, which then crashes instead of
  // reading zeros.
  void HideFromForks(ByteRange addresses);

  // BeforeFork takes the lock, and the other two give it back.
  void BeforeFork();
  void AfterForkInParent();
  void AfterForkInChild(Child child);

  // Runs `call` with the agent's thread gone, for the system calls that need a single thread.
  template <typename Call>
  long WithoutAgent(Call call) {
    if (link_.channel() == nullptr || !owned()) return call();
    link_.Retire();
    const long result = call();
    Rejoin(false);
    return result;
  }

 private:
  enum class State : uint8_t { kSmall, kAttached, kGivenUp };

  bool kept_local() const { return !why_kept_local_.view().empty(); }
  void Track(ByteRange addresses, bool populated);
  void Rejoin(bool forked);
  // True if the job was detached. Nothing is far from then on.
  bool NoticeDetach();
  void ShowToForks();
  void PublishMappingCalls();
  void PublishCoreLimit();

  FutexLock lock_;
  FutexLock* held_mapping_lock_ = nullptr;
  uint64_t saved_signals_ = 0;
  std::atomic<uint64_t> unhandled_signals_ = 0;
  std::atomic<State> state_ = State::kSmall;
  pid_t pid_ = 0;
  bool forked_ = false;
  bool agents_forbidden_ = false;
  int thread_exit_status_ = -1;
  bool paged_in_ = false;
  TextBuffer<200> why_kept_local_;
  uint32_t mapping_calls_ = 0;
  // Built on first use and never destroyed: memory is mapped before constructors run, and after destructors
  // have.
  alignas(TraitMap) std::byte range_storage_[sizeof(TraitMap)] = {};
  TraitMap* ranges_ = nullptr;
  bool has_unreported_holes_ = false;
  bool has_unreported_traits_ = false;
  bool said_agentless_ = false;
  bool said_unadvised_ = false;
  PagerLink link_;
  JobSetup job_;
};

extern constinit Process this_process;

inline constexpr int kAdviceGuardInstall = 102;
inline constexpr int kAdviceGuardRemove = 103;

// Holds the process's lock for a scope.
class ProcessLock {
 public:
  ProcessLock() { this_process.Lock(); }
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  ~ProcessLock() { this_process.Unlock(); }
};

}  // namespace farheap
