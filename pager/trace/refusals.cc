#include "pager/trace/refusals.h"

#include <elf.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/arch/machine.h"
#include "common/base/format.h"
#include "common/os/proc_files.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/filter_scan.h"
#include "pager/protocol/kernel_release.h"
#include "pager/protocol/unsafe_descriptors.h"
#include "pager/trace/threads.h"

namespace farheap {
namespace {

Status CheckDescriptors(pid_t pid) {
  const Fd process = OpenProcess(pid);
  const bool fuse_pins = !KernelIsBefore6(9);
  const Result<std::vector<OpenDescriptor>> descriptors = ProcDirectory::Of(pid).Descriptors();
  if (!descriptors)
    return SystemError("cannot examine its descriptors", descriptors.error().code, "use sudo");
  for (const auto& [number, link] : *descriptors) {
    if (link.starts_with("/proc/") && (link.ends_with("/pagemap") || link.ends_with("/clear_refs")))
      return Error{
          "it reads its own page tables, which would show far pages as unchanged; turn that off in its "
          "settings"};
    if (!link.starts_with("/") && !link.starts_with("socket:")) continue;
    const Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), number, 0)));
    if (!copy && errno != EBADF) return SystemError("cannot examine its descriptors", errno, "use sudo");
    if (const std::string_view why = copy ? WhyUnsafe(copy.get(), fuse_pins) : ""; !why.empty())
      return Error{Format("{}, so eviction could lose data; turn that off in its settings", why)};
  }
  return CheckOwnMemoryFile(pid, *descriptors);
}

}  // namespace

Status CheckOwnMemoryFile(pid_t pid, std::span<const OpenDescriptor> descriptors) {
  for (const auto& [number, link] : descriptors) {
    if (!link.starts_with("/proc/") || !link.ends_with("/mem")) continue;
    // The link has the number that the process has in the namespace of that /proc.
    for (const uint64_t own : ProcDirectory::Of(pid).Status().Numbers("NSpid")) {
      if (link.starts_with(Format("/proc/{}/", own)))
        return Error{
            "it uses its own memory through /proc/self/mem, as Julia does, which fails on far memory; "
            "start a dynamically linked build with 'farheap run'"};
    }
  }
  return {};
}

Status CheckProgram(std::string_view program) {
  if (program.find("/valgrind/") == std::string_view::npos ||
      !program.ends_with(Format("-{}-linux", kDebianMachineName)))
    return {};
  return Error{"it runs under valgrind, which lets no agent in"};
}

Status CheckNotFarheap(pid_t pid) {
  const std::string name = ProcDirectory::Of(pid).Name();
  if (!name.starts_with("farheap") && name != "memserver") return {};
  return Error{"it is part of farheap, whose own memory has to stay local"};
}

Status CheckAttachable(pid_t pid, const ProcessMemory& memory) {
  const ProcDirectory directory = ProcDirectory::OfLiveThread(pid);
  if (const Status program = CheckProgram(directory.Program()); !program) return program;
  const ProcFields status = directory.Status();
  // The pager itself holds threads for a moment.
  if (const uint64_t tracer = status.Number("TracerPid").value_or(0); tracer != 0)
    return Error{Format("process {} is tracing it; end that first", tracer),
                 std::cmp_equal(tracer, getpid()) ? EAGAIN : EBUSY};
  if (status.Text("State").starts_with('T'))
    return Error{"it is stopped; continue it with 'kill -CONT'", EBUSY};
  if (HasAgent(pid))
    return Error{"it is in a job already; see 'farheap status', and 'farheap detach' to end that job",
                 EEXIST};
  Elf64_Ehdr program{};
  if (ReadProcessFile(pid, "exe", 0, std::as_writable_bytes(std::span(&program, 1))) &&
      program.e_ident[EI_CLASS] != ELFCLASS64)
    return Error{Format("it is not an {} program; use a 64-bit build", kMachineName)};
  // The kernel notes this late in exec.
  if (memory.Auxiliary(AT_EXECFN) == 0) return Error{"it is starting; try again", EAGAIN};
  if (memory.Auxiliary(AT_SECURE) != 0)
    return Error{"it is setuid, setgid or has file capabilities; start it as the user that it needs"};
  if (status.Number("Seccomp") == SECCOMP_MODE_STRICT)
    return Error{"seccomp's strict mode would kill the agent; start it with 'farheap run'"};
  const ProcFields merging = directory.MergingStatistics();
  if (merging.Text("ksm_merge_any") == "yes" || merging.Text("ksm_mergeable") == "yes" ||
      merging.Number("ksm_rmap_items").value_or(0) > 0)
    return Error{"it has asked KSM to merge its memory; turn that off, or start it with 'farheap run'"};
  return CheckDescriptors(pid);
}

Status CheckFilters(pid_t pid, const StoppedThread& thread, std::span<const SystemCall> calls) {
  const auto count = [](const ProcDirectory& directory) {
    return directory.Status().Number("Seccomp_filters").value_or(0);
  };
  const ProcDirectory directory = ProcDirectory::Of(pid, thread.tid());
  if (directory.Status().Number("Seccomp").value_or(0) == 0) return {};
  if (auto filters = thread.Filters()) {
    for (std::vector<sock_filter>& filter : *filters) {
      for (const SystemCall& call : calls) {
        if (KillsFor({static_cast<uint16_t>(filter.size()), filter.data()}, call.number))
          return Error{Format(
              "its seccomp filter would kill the agent for the system call {}; allow that call", call.name)};
      }
    }
    return {};
  }
  // A process under a filter may read none. The pager has tried its own, which the same container or service
  // has too.
  if (count(directory) != 0 && count(directory) == count(ProcDirectory::Self()) &&
      directory.Cgroups() == ProcDirectory::Self().Cgroups())
    return {};
  return Error{
      "cannot read its seccomp filter, which might kill the agent; attach as root, from outside any filter"};
}

}  // namespace farheap
