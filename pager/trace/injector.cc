#include "pager/trace/injector.h"

#include <elf.h>
#include <sys/mman.h>

#include <cstring>
#include <thread>

#include "common/arch/injected_code.h"
#include "common/arch/machine.h"
#include "common/arch/raw_syscall.h"
#include "common/base/check.h"
#include "common/os/proc_maps.h"
#include "pager/linux/filter_probe.h"
#include "pager/protocol/capabilities.h"
#include "pager/protocol/injection.h"
#include "pager/protocol/own_addresses.h"
#include "pager/trace/refusals.h"
#include "pager/trace/threads.h"

// The file of //allocator:injected_agent.
extern const unsigned char farheap_injected_agent[];

namespace farheap {
namespace {

using std::chrono::milliseconds;

template <typename T>
T FromAgentFile(uint64_t offset) {
  T value{};
  std::memcpy(&value, farheap_injected_agent + offset, sizeof value);
  return value;
}

// The agent's program as it has to be in memory at `address`.
std::vector<std::byte> LoadAgent(uint64_t address) {
  const auto elf = FromAgentFile<Elf64_Ehdr>(0);
  std::vector<std::byte> image;
  for (size_t i = 0; i < elf.e_phnum; ++i) {
    const auto segment = FromAgentFile<Elf64_Phdr>(elf.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type != PT_LOAD) continue;
    image.resize(segment.p_vaddr + segment.p_memsz);
    std::memcpy(&image[segment.p_vaddr], farheap_injected_agent + segment.p_offset, segment.p_filesz);
  }
  Check(image.size() <= sizeof(InjectedRegion::image), "the injected agent fits its place");
  for (size_t i = 0; i < elf.e_shnum; ++i) {
    const auto section = FromAgentFile<Elf64_Shdr>(elf.e_shoff + i * sizeof(Elf64_Shdr));
    for (uint64_t at = 0; section.sh_type == SHT_RELA && at < section.sh_size; at += sizeof(Elf64_Rela)) {
      const auto relocation = FromAgentFile<Elf64_Rela>(section.sh_offset + at);
      Check(relocation.r_info == kRelativeRelocation, "the injected agent refers only to itself");
      const uint64_t value = address + static_cast<uint64_t>(relocation.r_addend);
      std::memcpy(&image.at(relocation.r_offset), &value, sizeof value);
    }
  }
  return image;
}

Error CannotStart(long error) {
  return SystemError("cannot start a thread in it", static_cast<int>(-error),
                     "check its limits on memory and on processes");
}

// Returns the address of the agent's InjectedStart.
Result<uint64_t> StartAgent(StoppedThread& thread, const ProcessMemory& memory, InjectedStart start) {
  // It is executable from the start, because a process may be forbidden to make memory so later.
  const auto map = [&](uint64_t address, uint64_t flags) {
    return thread.Call(SYS_mmap,
                       {address, sizeof(InjectedRegion), PROT_READ | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | flags, UINT64_MAX, 0});
  };
  const uint64_t library =
      memory.Auxiliary(memory.Auxiliary(AT_SYSINFO_EHDR) != 0 ? AT_SYSINFO_EHDR : AT_EXECFN);
  const long mapped = MapAwayFromProgram(start.first_region != 0 ? start.first_region : FarFrom(library),
                                         sizeof(InjectedRegion), map);
  if (SyscallFailed(mapped)) return CannotStart(mapped);
  start.region = static_cast<uint64_t>(mapped);
  if (start.first_region == 0) start.first_region = start.region;
  const uint64_t image = start.region + offsetof(InjectedRegion, image);
  const uint64_t stack = start.region + offsetof(InjectedRegion, stack);
  const uint64_t argument = start.region + offsetof(InjectedRegion, start);
  long result = thread.Call(SYS_mprotect, {stack, argument + kPageSize - stack, PROT_READ | PROT_WRITE});
  if (result == 0 && !(memory.Write(image, LoadAgent(image)) && memory.Put(argument, start)))
    result = -ENOMEM;
  if (result == 0)
    result = thread.StartThread(image + FromAgentFile<Elf64_Ehdr>(0).e_entry, argument, argument);
  if (result > 0) return argument;
  thread.Call(SYS_munmap, {start.region, sizeof(InjectedRegion)});
  return CannotStart(result);
}

// The address for an InjectedCode, or zero if there is no room. It avoids any place from which a thread has
// yet to load its registers, because a pager died while it had stopped that thread.
uint64_t PlaceForCode(pid_t pid, const ProcessMemory& memory) {
  const std::vector<pid_t> threads = ListThreads(pid);
  for (ByteRange unused : memory.FindUnusedCode()) {
    while (unused.size() >= sizeof(InjectedCode)) {
      unused.end -= sizeof(InjectedCode);
      const auto there = memory.Get<InjectedCode>(unused.end);
      if (there.instructions != InjectedCode().instructions || std::ranges::count(threads, there.thread) == 0)
        return unused.end;
    }
  }
  return 0;
}

// Returns the first of the threads that is found in a safe state.
Result<std::unique_ptr<StoppedThread>> StopOneOf(std::span<const pid_t> threads, ProcessMemory& memory,
                                                 uint64_t code) {
  Error error{"each of its threads is in a call that a stop could cut short, such as a write; try again",
              EAGAIN};
  for (const pid_t tid : threads) {
    Result<std::unique_ptr<StoppedThread>> thread = StoppedThread::Stop(tid, memory, code);
    if (thread || (thread.error().code != kUnsafeState && thread.error().code != ESRCH)) return thread;
    error = thread.error();
  }
  return error;
}

// A child of another job's process has no agent at first. The marker of a job that has ended may stay too,
// but then its signal pages are no longer registered.
bool IsServedByOtherJob(pid_t pid, const JobCredentials& job, std::span<const MapsLine> maps) {
  return std::ranges::any_of(maps, [&](const MapsLine& line) {
    const uint64_t signals = line.addresses.begin - offsetof(InjectedRegion::Anchor, marker);
    return line.permissions == "---p" && line.name.starts_with("/memfd:farheap-job-") &&
           line.name.find(job.MemoryName().view()) == std::string::npos &&
           MappingFlags(pid, signals).value_or("").find(" um") != std::string::npos;
  });
}

// A thread may enter a call between the last look at it and its stop.
void FinishInterruptedCall(pid_t pid, StoppedThread& thread, const ProcessMemory& memory) {
  const std::vector<Continuation> rest =
      ContinuationsOf(pid, thread.tid(), thread.call(), thread.result(), memory);
  if (rest.empty()) return;
  const SystemCall call{static_cast<uint32_t>(rest[0].number), ""};
  if (rest[0].number == thread.call().number || CheckFilters(pid, thread, {&call, 1}))
    thread.FinishCall(rest);
}

// For a moment the agent has a mapping at an address that the kernel chose. The thread stays stopped
// meanwhile, since it may be about to map over that address. An agent that gets no processor is not waited
// for long.
void AwaitPlacement(const ProcessMemory& memory, uint64_t start) {
  const Time end = Clock::now() + milliseconds(50);
  while (!memory.Get<bool>(start + offsetof(InjectedStart, mappings_placed)) && Clock::now() < end)
    std::this_thread::sleep_for(std::chrono::microseconds(20));
}

Status AwaitAgent(const ProcessMemory& memory, uint64_t start) {
  int32_t outcome = InjectedStart::kStarting;
  for (Duration pause = std::chrono::microseconds(100); outcome == InjectedStart::kStarting;
       pause = std::min<Duration>(2 * pause, milliseconds(20))) {
    std::this_thread::sleep_for(pause);
    if (!memory.Read(start + offsetof(InjectedStart, outcome),
                     std::as_writable_bytes(std::span(&outcome, 1))))
      return Error{"it has ended", ESRCH};
  }
  if (outcome == InjectedStart::kJoined) return {};
  memory.Put(start + offsetof(InjectedStart, outcome_seen), true);
  return SystemError("its agent cannot join the job", outcome,
                     outcome == ECONNREFUSED ? "its threads may be in several network namespaces"
                     : outcome == EPERM
                         ? "its forks cannot be followed while the host service is away; see 'farheap doctor'"
                         : "check its limits and seccomp filter, or see 'farheap doctor'");
}

}  // namespace

JobTraces::JobTraces(const JobCredentials& job, std::span<const MapsLine> maps) {
  const auto mark = std::ranges::find(maps, job.MarkOffset(), &MapsLine::offset);
  for (const MapsLine& line : maps) {
    if (mark != maps.end() && line.name == mark->name && line.offset == 0) preload = line.addresses.begin;
    if (line.permissions == "---p" && line.name.find(job.MemoryName().view()) != std::string::npos)
      marker = line.addresses.begin;
  }
}

uint64_t ReadToken(pid_t pid, const JobCredentials& job) {
  // The preload has its signal pages at the same distance from the marker.
  const uint64_t anchor = JobTraces(job, ReadMaps(pid)).marker - offsetof(InjectedRegion::Anchor, marker);
  uint64_t token = 0;
  const iovec to{&token, sizeof token};
  const iovec from{reinterpret_cast<void*>(anchor + kTokenPage * kPageSize), sizeof token};
  return process_vm_readv(pid, &to, 1, &from, 1, 0) == sizeof token ? token : 0;
}

Result<Duration> InjectAgent(pid_t pid, const JobCredentials& job) {
  Result<ProcessMemory> memory = ProcessMemory::Open(pid);
  if (!memory) return memory.error();
  // Two agents in one process would take each other's pages for missing.
  if (!memory->Lock()) return Error{"another job is attaching to it; see 'farheap status'", EEXIST};
  if (const Status attachable = CheckAttachable(pid, *memory); !attachable) return attachable.error();
  const std::vector<MapsLine> maps = ReadMaps(pid);
  if (IsServedByOtherJob(pid, job, maps))
    return Error{"it has pages of another job; see 'farheap status'", EEXIST};
  const JobTraces traces(job, maps);
  const uint64_t preload_entry = traces.preload != 0 ? memory->Get<Elf64_Ehdr>(traces.preload).e_entry : 0;
  if (traces.preload != 0 && preload_entry == 0)
    return Error{"it uses libfarheap.so without the preload; start it with LD_PRELOAD set"};
  const uint64_t code = PlaceForCode(pid, *memory);
  if (code == 0 && !memory->Reopen())
    return Error{"it has just ended or executed another program; try again", EAGAIN};
  if (code == 0)
    return Error{
        "its code has no free bytes through which to start the agent; restart it if a pager died while "
        "attaching, or else report that with its name"};
  // A filter that cannot be read passes for the pager's own.
  static const bool pager_may_use_ring = !FindDeadlyCall({kRingCalls});
  const std::vector<pid_t> threads = ChooseThreadsToStop(pid);

  const Time stopped_at = Clock::now();
  Result<uint64_t> start = uint64_t{0};
  {
    const Result<std::unique_ptr<StoppedThread>> thread = StopOneOf(threads, *memory, code);
    if (!thread) return thread.error();
    FinishInterruptedCall(pid, **thread, *memory);
    Status allowed = CheckFilters(pid, **thread, kAgentCalls);
    if (allowed && traces.marker == 0) allowed = CheckFilters(pid, **thread, kFirstAgentCalls);
    if (allowed && HasCapabilities((*thread)->tid())) allowed = CheckFilters(pid, **thread, kCapabilityCalls);
    if (!allowed) return allowed.error();
    if (preload_entry != 0) {
      if (const long result = (*thread)->StartThread(traces.preload + preload_entry, 0, 0); result < 0)
        return CannotStart(result);
    } else {
      start = StartAgent(
          **thread, *memory,
          {.credentials = job,
           .first_region = traces.marker != 0 ? traces.marker - offsetof(InjectedRegion::Anchor, marker) : 0,
           .exit_code = code + InjectedCode::kUnmapAndExit,
           .filter_allows_ring = pager_may_use_ring && CheckFilters(pid, **thread, kRingCalls),
           .outcome = InjectedStart::kStarting});
      if (start) AwaitPlacement(*memory, *start);
    }
  }
  const Duration stopped = Clock::now() - stopped_at;
  if (!start) return start.error();
  // The preload reports a failure itself.
  if (const Status joined = *start != 0 ? AwaitAgent(*memory, *start) : Status(); !joined)
    return joined.error();
  return stopped;
}

}  // namespace farheap
