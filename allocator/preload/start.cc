// How the preload starts.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "allocator/heap/jemalloc.h"
#include "allocator/heap/thread_state.h"
#include "allocator/preload/calls/signal_calls.h"
#include "allocator/preload/core_dumps.h"
#include "allocator/preload/loader/next.h"
#include "allocator/preload/malloc/one_heap.h"
#include "allocator/runtime/descriptors.h"
#include "allocator/runtime/mapping_call.h"
#include "allocator/runtime/services.h"
#include "common/arch/injected_code.h"

// The library's entry point. A process that has grown by mappings which the preload never saw has no reason
// of its own to attach, so the pager starts a thread here.
FARHEAP_THREAD_ENTRY(farheap_attach_thread, farheap_attach_and_exit, farheap_attach_stack, 65536);

extern "C" {
[[gnu::visibility("hidden")]] alignas(16) std::byte farheap_attach_stack[65536];

[[gnu::visibility("hidden")]] void farheap_attach_and_exit() {
  farheap::this_process.AttachFromOutside();
  farheap::RawSyscall(SYS_exit, 0);
}

const farheap::Services* farheap_services_2 = &farheap::kOwnServices;
}

namespace farheap {
namespace {

using Handler = void (*)();

constinit Next<int(Handler, Handler, Handler, void*)> next_register_atfork("__register_atfork");
std::atomic<bool> started = false;
std::atomic<bool> watching_forks = false;
bool founder = false;
bool prepared = false;
bool changed_tables = false;

NextFunction FindNext(const char* name) {
  Next<void()> next(name);
  return {reinterpret_cast<void*>(next.get()), next.replaced()};
}

// Binds the preload's calls of libc to libc's own functions. A library that replaces one, as faketime does
// clock_gettime, may allocate in it, and the heap would then wait for itself.
void BindOwnCallsToLibc() {
  const LoadedObject preload(*LoadedObject::Preload());
  const LoadedObject libc(*LoadedObject::Libc());
  preload.ForEachBinding([&](const char* name, void** slot) {
    // These two act on what is the program's: its stream and its environment.
    if (libc.Contains(*slot) || SameName(name, "fclose") || SameName(name, "putenv")) return;
    void* original = libc.Find(name);
    if (original != nullptr && original != *slot) preload.Rebind(slot, original);
  });
}

void WatchForksOnce() {
  if (watching_forks.exchange(true)) return;
  WatchForks([](Handler before, Handler parent, Handler child) {
    return next_register_atfork.get()(before, parent, child, nullptr);
  });
}

[[gnu::constructor]] void AtStart() {
  const int saved_errno = errno;
  BeforeFirstUseOfHeap();
  WatchForksOnce();
  EnsureJob();
  if (!changed_tables) {
    this_process.Warn(" may crash if a library finds another malloc than farheap's: ",
                      "cannot change the loader's tables; allow mprotect on the program's libraries");
  }
  FindLibcFunctions(FindNext, madvise);
  LearnDescriptorRules();
  FindUnhandledSignals();
  PrepareForDumps();
  // Unlike the rest, this may allocate.
  if (founder) putenv(const_cast<char*>(this_process.job().variable()));
  {
    const ProcessLock lock;
    this_process.AttachIfLarge();
  }
  errno = saved_errno;
}

}  // namespace

// The first call comes before there is a second thread, since making one allocates.
void BeforeFirstUseOfHeap() {
  if (prepared) return;
  prepared = true;
  BindOwnCallsToLibc();
  changed_tables = LeadAllToOneHeap();
  changed_tables = LeadLibcNamesToPreload() && changed_tables;
}

void EnsureJob() {
  BeforeFirstUseOfHeap();
  if (started.load(std::memory_order_relaxed) || environ == nullptr || started.exchange(true)) return;
  JobSetup& job = this_process.job();
  this_process.Own();
  job.Locate();
  if (job.Inherit()) return;
  if (secure_getenv("FARHEAP_LOCAL") == nullptr && secure_getenv("FARHEAP_POOL") == nullptr) {
    job.Say("the preload has no budget, so all memory stays local; set FARHEAP_LOCAL, or use 'farheap run'");
    return;
  }
  Reason reason;
  founder = job.Found({}, reason);
  if (founder) return;
  job.Say(reason.view());
  _exit(kOwnFailureStatus);
}

}  // namespace farheap

// The runtime's handlers, and then the heap's, have to be the innermost, since the others may allocate.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's name.
extern "C" int __register_atfork(farheap::Handler before, farheap::Handler parent, farheap::Handler child,
                                 void* owner) {
  farheap::WatchForksOnce();
  farheap_je_nallocx(1, 0);  // Starts jemalloc, which registers its own.
  return farheap::next_register_atfork.get()(before, parent, child, owner);
}
