#include "allocator/preload/calls/signal_calls.h"

#include <algorithm>
#include <csignal>

#include "allocator/preload/core_dumps.h"
#include "allocator/preload/loader/next.h"
#include "allocator/runtime/process.h"

namespace farheap {
namespace {

using Handler = void (*)(int);
using SetHandler = Handler(int, Handler);

constexpr int kIgnoredByDefault[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH};

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<SetHandler> next_signal("signal");
constinit Next<SetHandler> next_sysv_signal("__sysv_signal");
constinit Next<SetHandler> next_sigset("sigset");

void BeforeSetting(int number, Handler handler) {
  if (handler != SIG_DFL && handler != SIG_IGN) NoteSignalMayBeHandled(number);
}

Handler Set(Next<SetHandler>& next, int number, Handler handler) {
  BeforeSetting(number, handler);
  const Handler old = next.get()(number, handler);
  if (handler == SIG_DFL) CatchIfItDumps(number);
  return IsDumpHandler(old) ? SIG_DFL : old;
}

}  // namespace

void NoteSignalMayBeHandled(int number) {
  if (std::ranges::count(kIgnoredByDefault, number) > 0) this_process.NoteHandledSignal(number);
}

void FindUnhandledSignals() {
  for (const int number : kIgnoredByDefault) {
    struct sigaction action{};
    this_process.NoteUnhandledSignal(number);
    next_sigaction.get()(number, nullptr, &action);
    BeforeSetting(number, action.sa_handler);
  }
}

}  // namespace farheap

extern "C" {

int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  if (action != nullptr) farheap::BeforeSetting(number, action->sa_handler);
  if (farheap::next_sigaction.get()(number, action, old) != 0) return -1;
  if (action != nullptr) farheap::CatchIfItDumps(number);
  if (old != nullptr && farheap::IsDumpHandler(old->sa_handler)) *old = {};
  return 0;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return farheap::Set(farheap::next_signal, number, handler);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): what `signal` is in a program built for strict ISO C.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return farheap::Set(farheap::next_sysv_signal, number, handler);
}

// The C library calls none of the functions above for these.
sighandler_t bsd_signal(int number, sighandler_t handler) noexcept { return signal(number, handler); }
sighandler_t ssignal(int number, sighandler_t handler) noexcept { return signal(number, handler); }
sighandler_t sysv_signal(int number, sighandler_t handler) noexcept { return __sysv_signal(number, handler); }
sighandler_t sigset(int number, sighandler_t handler) noexcept {
  return farheap::Set(farheap::next_sigset, number, handler);
}
}
