#include "pager/trace/process_memory.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "common/base/page.h"
#include "common/os/proc_files.h"

namespace farheap {

Result<ProcessMemory> ProcessMemory::Open(pid_t pid, pid_t tid) {
  const ProcDirectory directory = tid != 0 ? ProcDirectory::Of(pid, tid) : ProcDirectory::OfLiveThread(pid);
  ProcessMemory memory;
  memory.file_ = directory.Open("mem", O_RDWR);
  if (!memory.file_ && (errno == EACCES || errno == EPERM))
    return Error{"it is not yours to trace; use sudo", EACCES};
  if (!memory.file_) return Error{"it has ended, or is a thread of the kernel", ESRCH};
  memory.auxiliary_ = directory.AuxiliaryVector();
  memory.pid_ = pid;
  memory.random_ = memory.Get<decltype(random_)>(memory.Auxiliary(AT_RANDOM));
  return memory;
}

bool ProcessMemory::Read(uint64_t address, std::span<std::byte> into) const {
  return pread(file_.get(), into.data(), into.size(), static_cast<off_t>(address)) == std::ssize(into);
}

bool ProcessMemory::Write(uint64_t address, std::span<const std::byte> bytes) const {
  return pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) == std::ssize(bytes);
}

uint64_t ProcessMemory::Auxiliary(uint64_t key) const {
  const auto found = auxiliary_.find(key);
  return found != auxiliary_.end() ? found->second : 0;
}

bool ProcessMemory::Reopen(pid_t tid) {
  Result<ProcessMemory> now = Open(pid_, tid);
  if (!now || now->auxiliary_ != auxiliary_ || now->random_ != random_) return false;
  file_ = std::move(now->file_);
  return true;
}

// Only those who may trace the process can open this file, so nobody else can hold the lock.
bool ProcessMemory::Lock() {
  lock_.Reset(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  return flock(lock_.get(), LOCK_EX | LOCK_NB) == 0;
}

std::vector<ByteRange> ProcessMemory::FindUnusedCode() const {
  std::vector<ByteRange> found;
  for (const uint64_t header :
       {Auxiliary(AT_BASE), RoundDownToPage(Auxiliary(AT_PHDR)), Auxiliary(AT_SYSINFO_EHDR)}) {
    if (header != 0) FindUnusedCodeIn(header, found);
  }
  return found;
}

// A segment is mapped in whole pages, so the end of its last page belongs to nothing.
void ProcessMemory::FindUnusedCodeIn(uint64_t header, std::vector<ByteRange>& found) const {
  const auto elf = Get<Elf64_Ehdr>(header);
  if (std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0) return;
  std::vector<Elf64_Phdr> segments;
  for (size_t i = 0; i < elf.e_phnum; ++i) {
    const auto segment = Get<Elf64_Phdr>(header + elf.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD) segments.push_back(segment);
  }
  for (size_t i = 0; i < segments.size(); ++i) {
    uint64_t used = segments[i].p_vaddr + segments[i].p_memsz;
    // Debuggers read the vDSO's section headers, which follow its segment.
    if (header == Auxiliary(AT_SYSINFO_EHDR))
      used = std::max(used, elf.e_shoff + elf.e_shnum * sizeof(Elf64_Shdr));
    const uint64_t end = RoundUpToPage(used);
    const bool shares_page = i + 1 < segments.size() && segments[i + 1].p_vaddr < end;
    const uint64_t base = header - RoundDownToPage(segments[0].p_vaddr);
    if ((segments[i].p_flags & PF_X) != 0 && !shares_page) found.push_back({base + used, base + end});
  }
}

}  // namespace farheap
