// The agent of a process that has no preload. The pager copies this program into the process, and starts a
// thread at farheap_injected_main. It has no libc and no writable data.

#include <sys/mman.h>

#include <ctime>

#include "allocator/agent/agent.h"
#include "common/arch/injected_code.h"
#include "common/arch/instructions.h"
#include "pager/protocol/injection.h"

namespace farheap {
namespace {

struct Start : AgentStart {
  InjectedStart* injected;
};

template <typename Part>
long Protect(Part& part, int protection) {
  return RawSyscall(SYS_mprotect, &part, sizeof part, protection);
}

template <typename Part>
void Advise(Part& part, int advice) {
  RawSyscall(SYS_madvise, &part, sizeof part, advice);
}

long PrepareMemory(InjectedRegion& region, AgentMemory& memory, bool first) {
  constexpr int kReadWrite = PROT_READ | PROT_WRITE;
  RawSyscall(SYS_munlock, &region, sizeof region);
  for (const int advice : {MADV_DONTFORK, MADV_UNMERGEABLE, MADV_NOHUGEPAGE}) Advise(region, advice);
  Protect(region.rest, PROT_NONE);
  Protect(region.below_stack, PROT_NONE);
  // Nobody serves a fault there, and mlockall would raise one.
  Protect(region.anchor.gate, PROT_NONE);
  // Under mlockall they have pages already.
  Advise(region.rest, MADV_DONTNEED);
  Advise(region.anchor, MADV_DONTNEED);
  if (first) {
    Advise(region.anchor, MADV_DOFORK);
    Advise(region.anchor.signals, MADV_WIPEONFORK);
    if (const long error = Protect(region.anchor.signals, kReadWrite); error != 0) return error;
    if (const long error = Protect(region.anchor.ring, kReadWrite); error != 0) return error;
  }
  return Protect(memory.staging, kReadWrite);
}

void Report(InjectedStart& injected, int32_t outcome) {
  std::atomic_ref(injected.mappings_placed) = true;
  std::atomic_ref(injected.outcome) = outcome;
  const timespec pause{0, 1'000'000};
  for (int i = 0; outcome != 0 && i < 2000 && !std::atomic_ref(injected.outcome_seen); ++i)
    RawSyscall(SYS_nanosleep, &pause, nullptr);
}

[[noreturn]] void Main(InjectedStart& injected) {
  auto& region = *reinterpret_cast<InjectedRegion*>(injected.region);
  auto& anchor = *reinterpret_cast<InjectedRegion::Anchor*>(injected.first_region);
  auto& memory = *reinterpret_cast<AgentMemory*>(
      (reinterpret_cast<uintptr_t>(region.rest) / kPageTableSpan + 1) * kPageTableSpan);
  const bool first = injected.region == injected.first_region;
  if (const long error = PrepareMemory(region, memory, first); error != 0) {
    Report(injected, static_cast<int32_t>(-error));
  } else {
    FutexLock unused_lock;
    const uint64_t token = first ? 0 : std::atomic_ref(anchor.signals[kTokenPage][0]).load();
    Start start{{.credentials = injected.credentials,
                 .request = {.token = token, .signal_pages = injected.first_region, .injected = true},
                 .agent_memory = &memory,
                 .marker = anchor.marker,
                 .mapping_lock = &unused_lock,
                 .ring = reinterpret_cast<HoldingRing*>(anchor.ring),
                 .mappings_placed = &injected.mappings_placed,
                 .filter_allows_ring = injected.filter_allows_ring},
                &injected};
    // A child that reads no token has no pager any more.
    start.reply.error = ECANCELED;
    const auto report = [](AgentStart& started) {
      Report(*static_cast<Start&>(started).injected, started.reply.error);
    };
    first || token != 0 ? RunAgent(start, report) : report(start);
    if (!first && start.reply.error == 0) RawSyscall(SYS_munmap, &anchor, sizeof anchor);
  }
  UnmapAndExit(injected.exit_code, &region, sizeof region);
}

}  // namespace
}  // namespace farheap

FARHEAP_THREAD_ENTRY_WITH_STACK(farheap_injected_main, farheap_run_agent);

extern "C" {

[[noreturn]] void farheap_run_agent(farheap::InjectedStart* start) { farheap::Main(*start); }

// What the compiler calls by itself.
void* memcpy(void* to, const void* from, size_t size) {
  farheap::CopyBytes(to, from, size);
  return to;
}

void* memset(void* to, int byte, size_t size) {
  for (size_t i = 0; i < size; ++i) static_cast<unsigned char*>(to)[i] = static_cast<unsigned char>(byte);
  return to;
}

size_t strlen(const char* text) {
  size_t size = 0;
  while (text[size] != 0) ++size;
  return size;
}
}
