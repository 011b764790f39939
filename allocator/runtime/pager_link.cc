#include "allocator/runtime/pager_link.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <initializer_list>

#include "pager/protocol/own_addresses.h"

namespace farheap {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kRevivals = 3;

// Address space that is neither accessible nor, under mlockall, locked.
void* ReserveOwn(size_t size, int fork_advice) {
  static_assert(kOwnAlignment % kPageTableSpan == 0);
  // A child takes the place that its parent's agent had.
  static uint64_t last = 0;
  const uint64_t start = last != 0 ? last : FarFrom(reinterpret_cast<uintptr_t>(&last));
  const long address = MapAwayFromProgram(start, size, [&](uint64_t at, int flags) {
    return RawSyscall(SYS_mmap, at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1,
                      0);
  });
  if (SyscallFailed(address)) return nullptr;
  last = static_cast<uint64_t>(address);
  RawSyscall(SYS_munlock, address, size);
  for (const int advice : {fork_advice, MADV_UNMERGEABLE, MADV_NOHUGEPAGE})
    RawSyscall(SYS_madvise, address, size, advice);
  return reinterpret_cast<void*>(address);
}

void Explain(AgentStep step, int error, Reason& reason) {
  constexpr const char* kSteps[] = {"cannot start a thread: ",
                                    "cannot reach the pager: ",
                                    "cannot open userfaultfd: ",
                                    "cannot join the job: ",
                                    "cannot use io_uring or AIO to keep its userfaultfd open: ",
                                    "the agent cannot give up its capabilities: "};
  reason.Clear().Add(kSteps[static_cast<size_t>(step)]).Add(strerrordesc_np(error));
  reason.Add("; check the process's limits and seccomp filter, or see 'farheap doctor'");
}

bool PagerHasGone(int error) { return error == ECONNREFUSED || error == ECONNRESET || error == EPIPE; }

}  // namespace

bool PagerLink::Reserve(Reason& reason) {
  if (anchor_ == nullptr) {
    auto* anchor = static_cast<Anchor*>(ReserveOwn(sizeof(Anchor), MADV_WIPEONFORK));
    if (anchor != nullptr && RawSyscall(SYS_mprotect, &anchor->own, sizeof anchor->own, kReadWrite) == 0 &&
        RawSyscall(SYS_mprotect, anchor->signals, sizeof anchor->signals, kReadWrite) == 0) {
      RawSyscall(SYS_madvise, anchor->signals[kDetachedPage], kPageSize, MADV_KEEPONFORK);
      anchor_ = anchor;
    }
  }
  Anchor* anchor = anchor_;
  if (anchor != nullptr && anchor->own.agent_memory == nullptr)
    anchor->own.agent_memory = static_cast<AgentMemory*>(ReserveOwn(kPageTableSpan, MADV_DONTFORK));
  if (anchor != nullptr && anchor->own.agent_memory != nullptr) return true;
  Explain(AgentStep::kThread, ENOMEM, reason);
  return false;
}

int PagerLink::Start(const JobSetup& job, uint64_t token, bool forked, Reason& reason) {
  Anchor& anchor = *anchor_;
  AgentStart start{.credentials = job.credentials(),
                   .request = {.token = token,
                               .signal_pages = reinterpret_cast<uintptr_t>(anchor.signals),
                               .forked = forked,
                               .parent = reply_.space},
                   .agent_memory = anchor.own.agent_memory,
                   .marker = anchor.marker,
                   .mapping_lock = &anchor.own.mapping_lock,
                   .ring = &ring_};
  const int error = StartAgent(start);
  if (error != 0) {
    detached_ =
        error == ECANCELED ||
        (PagerHasGone(error) && RawSyscall(SYS_access, job.credentials().DetachedPath().c_str(), F_OK) == 0);
    Explain(start.failed_step, error, reason);
    return error;
  }
  reply_ = start.reply;
  anchor.own.agent_tid = start.tid;
  anchor.own.channel = &anchor.own.agent_memory->channel;
  return 0;
}

bool PagerLink::Open(JobSetup& job, bool forked, Reason& reason) {
  if (!Reserve(reason)) return false;
  // A signal page that is already there would never fault.
  RawSyscall(SYS_munlock, anchor_.load(), sizeof(Anchor));
  RawSyscall(SYS_madvise, anchor_.load()->signals, sizeof(Anchor::signals), MADV_DONTNEED);
  int error = Start(job, 0, forked, reason);
  for (int i = 0; i < kRevivals && PagerHasGone(error) && !detached_ && job.Revive(reason); ++i)
    error = Start(job, 0, forked, reason);
  if (error != 0) Disown();
  return error == 0;
}

uint64_t PagerLink::ReadToken(const JobSetup& job, SignalPage page) {
  const uint64_t token = anchor_.load()->signals[page][0];
  if (token == 0 && anchor_.load()->signals[kDetachedPage][0] != 0) detached_ = true;
  if (token != 0 || detached_) return token;
  job.Say(kPagerAndSupervisorDied);
  while (true) RawSyscall(SYS_exit_group, kLostPageStatus);
}

bool PagerLink::Reopen(const JobSetup& job, bool forked, Reason& reason) {
  const uint64_t token = ReadToken(job, kTokenPage);
  return token != 0 && Reserve(reason) && Start(job, token, forked, reason) == 0;
}

void PagerLink::GoWithoutAgent(const JobSetup& job) {
  // The pager recognises the process by the first.
  ReadToken(job, kTokenPage);
  ReadToken(job, kNoAgentPage);
}

void PagerLink::CatchUp() {
  for (const SignalPage doorbell : {kFirstDoorbell, kSecondDoorbell})
    anchor_.load()->signals[doorbell][0] = 1;
}

void PagerLink::Retire() {
  if (Ask(RequestKind::kRetire) != 0) return;
  Anchor::Own& own = anchor_.load()->own;
  own.channel = nullptr;
  AwaitAgentExit(own.agent_tid);
}

bool PagerLink::NoticeDetach() {
  if (channel() == nullptr || !channel()->detached) return detached_;
  anchor_.load()->own.channel = nullptr;
  return detached_ = true;
}

void PagerLink::Disown() {
  RawSyscall(SYS_mmap, anchor_.load()->marker, kPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0);
}

void PagerLink::UnlockAgentMemory() {
  if (channel() != nullptr) RawSyscall(SYS_munlock, anchor_.load()->own.agent_memory, sizeof(AgentMemory));
}

void PagerLink::ForbidMerging() {
  Anchor* anchor = anchor_;
  if (anchor == nullptr) return;
  RawSyscall(SYS_madvise, anchor, sizeof(Anchor), MADV_UNMERGEABLE);
  if (anchor->own.agent_memory != nullptr)
    RawSyscall(SYS_madvise, anchor->own.agent_memory, kPageTableSpan, MADV_UNMERGEABLE);
}

int PagerLink::Ask(RequestKind kind, ByteRange addresses) {
  AgentChannel* shared = channel();
  if (shared == nullptr) return ENOTCONN;
  Mailbox& mailbox = shared->mailbox;
  mailbox.kind = kind;
  mailbox.addresses = addresses;
  mailbox.open = true;
  while (mailbox.open && !shared->closed) anchor_.load()->signals[kFirstDoorbell + rings_++ % 2][0] = 1;
  return mailbox.open ? ENOTCONN : mailbox.error;
}

}  // namespace farheap
