#include "allocator/runtime/link.h"

#include <sys/mman.h>

#include <cstring>

namespace farheap {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kRevivals = 3;

// Address space that is neither accessible nor, under mlockall, locked.
template <typename T>
T* ReserveFor(int fork_advice) {
  const long address =
      RawSyscall(SYS_mmap, 0, sizeof(T), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (SyscallFailed(address)) return nullptr;
  RawSyscall(SYS_munlock, address, sizeof(T));
  RawSyscall(SYS_madvise, address, sizeof(T), fork_advice);
  return reinterpret_cast<T*>(address);
}

void Explain(AgentStep step, int error, Reason& reason) {
  constexpr const char* kSteps[] = {"cannot start a thread: ", "cannot reach the pager: ",
                                    "cannot open userfaultfd: ", "cannot join the job: "};
  reason.Clear().Add(kSteps[static_cast<size_t>(step)]).Add(strerrordesc_np(error));
  reason.Add("; check the process's limits and seccomp filter, or see 'farheap doctor'");
}

bool PagerHasGone(int error) { return error == ECONNREFUSED || error == ECONNRESET || error == EPIPE; }

}  // namespace

bool Link::Reserve(Reason& reason) {
  if (anchor_ == nullptr) {
    auto* anchor = ReserveFor<Anchor>(MADV_WIPEONFORK);
    if (anchor != nullptr && RawSyscall(SYS_mprotect, &anchor->own, sizeof anchor->own, kReadWrite) == 0 &&
        RawSyscall(SYS_mprotect, anchor->signals, sizeof anchor->signals, kReadWrite) == 0) {
      anchor_ = anchor;
    }
  }
  Anchor* anchor = anchor_;
  if (anchor != nullptr && anchor->own.quarters == nullptr)
    anchor->own.quarters = ReserveFor<AgentQuarters>(MADV_DONTFORK);
  if (anchor != nullptr && anchor->own.quarters != nullptr) return true;
  Explain(AgentStep::kThread, ENOMEM, reason);
  return false;
}

int Link::Start(const Job& job, uint64_t token, bool forked, Reason& reason) {
  Anchor& anchor = *anchor_;
  AgentStart start{.ticket = job.ticket(),
                   .claim = {.token = token,
                             .signal_pages = reinterpret_cast<uintptr_t>(anchor.signals),
                             .forked = forked},
                   .quarters = anchor.own.quarters,
                   .marker = anchor.marker,
                   .gate = &anchor.own.gate};
  const int error = StartAgent(start);
  if (error != 0) {
    Explain(start.failed_step, error, reason);
    return error;
  }
  verdict_ = start.verdict;
  anchor.own.agent_tid = start.tid;
  anchor.own.channel = &anchor.own.quarters->channel;
  return 0;
}

bool Link::Open(Job& job, bool forked, Reason& reason) {
  if (!Reserve(reason)) return false;
  // A signal page that is already there would never fault.
  RawSyscall(SYS_munlock, anchor_.load(), sizeof(Anchor));
  RawSyscall(SYS_madvise, anchor_.load()->signals, sizeof(Anchor::signals), MADV_DONTNEED);
  int error = Start(job, 0, forked, reason);
  for (int i = 0; i < kRevivals && PagerHasGone(error) && job.Revive(reason); ++i)
    error = Start(job, 0, forked, reason);
  if (error != 0) Disown();
  return error == 0;
}

bool Link::Reopen(const Job& job, bool forked, Reason& reason) {
  return Reserve(reason) && Start(job, anchor_.load()->signals[kTokenPage][0], forked, reason) == 0;
}

void Link::Retire() {
  if (Ask(RequestKind::kRetire) != 0) return;
  Anchor::Own& own = anchor_.load()->own;
  own.channel = nullptr;
  AwaitAgentExit(own.agent_tid);
}

void Link::Disown() {
  RawSyscall(SYS_mmap, anchor_.load()->marker, kPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0);
}

void Link::UnlockQuarters() {
  if (channel() != nullptr) RawSyscall(SYS_munlock, anchor_.load()->own.quarters, sizeof(AgentQuarters));
}

int Link::Ask(RequestKind kind, Range addresses) {
  Channel* shared = channel();
  if (shared == nullptr) return ENOTCONN;
  Mailbox& mailbox = shared->mailbox;
  mailbox.kind = kind;
  mailbox.addresses = addresses;
  mailbox.open = true;
  while (mailbox.open && !shared->closed) anchor_.load()->signals[kFirstBell + rings_++ % 2][0] = 1;
  return mailbox.open ? ENOTCONN : mailbox.error;
}

}  // namespace farheap
