#include "allocator/preload/core_dumps.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "allocator/preload/next.h"
#include "allocator/runtime/process.h"

namespace farheap {
namespace {

using Handler = void (*)(int);
using SetHandler = Handler(int, Handler);

constexpr int kDumpingSignals[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                   SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ};

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<SetHandler> next_signal("signal");
constinit Next<SetHandler> next_sysv_signal("__sysv_signal");
bool fetching = false;

void FetchAndRaise(int number, siginfo_t* about, void* /*context*/) {
  // Other threads that crash meanwhile wait here, and nothing leaves again while the process dies.
  rlimit core{};
  RawSyscall(SYS_prlimit64, 0, RLIMIT_CORE, nullptr, &core);
  if (core.rlim_cur != 0 && this_process.owned()) {
    const ProcessLock lock;
    const int error = this_process.link().Ask(RequestKind::kCheckRoom);
    if (error == 0) this_process.link().Ask(RequestKind::kPageInAll);
    if (error == ENOMEM)
      this_process.Warn(" dumps core with zeros for its far pages: ",
                        "they would not fit under its memory limit");
  }
  const struct sigaction by_default {};
  next_sigaction.get()(number, &by_default, nullptr);
  // The signal comes when this returns, so the dump shows where it first did.
  RawSyscall(SYS_rt_tgsigqueueinfo, RawSyscall(SYS_getpid), RawSyscall(SYS_gettid), number, about);
}

bool IsOwn(Handler handler) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(FetchAndRaise);
}

void ReplaceDefault(int number) {
  struct sigaction action {};
  if (!fetching || std::ranges::count(kDumpingSignals, number) == 0 ||
      next_sigaction.get()(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL)
    return;
  action.sa_sigaction = FetchAndRaise;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  next_sigaction.get()(number, &action, nullptr);
}

Handler Set(Next<SetHandler>& next, int number, Handler handler) {
  const Handler old = next.get()(number, handler);
  if (handler == SIG_DFL) ReplaceDefault(number);
  return IsOwn(old) ? SIG_DFL : old;
}

}  // namespace

void FetchBeforeDumps() {
  fetching = true;
  for (const int number : kDumpingSignals) ReplaceDefault(number);
}

}  // namespace farheap

extern "C" {

int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  if (farheap::next_sigaction.get()(number, action, old) != 0) return -1;
  if (action != nullptr) farheap::ReplaceDefault(number);
  if (old != nullptr && farheap::IsOwn(old->sa_handler)) *old = {};
  return 0;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return farheap::Set(farheap::next_signal, number, handler);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): what `signal` is in a program built for strict ISO C.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return farheap::Set(farheap::next_sysv_signal, number, handler);
}
}
