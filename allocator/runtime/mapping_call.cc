#include "allocator/runtime/mapping_call.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace farheap {
namespace {

using Function = long (*)(long, long, long, long, long, long);

struct LibcFunction {
  long number;
  const char* name;
  std::atomic<void*> code = nullptr;
  std::atomic<bool> replaced = false;  // By a library that comes later than the preload.
  PatchableCode entry;
};

constinit LibcFunction libc_functions[] = {
    {SYS_munmap, "munmap"}, {SYS_madvise, "madvise"}, {SYS_mmap, "mmap"}, {SYS_mremap, "mremap"}};
// A library that looks a function up by RTLD_DEFAULT finds the preload's, and patches that.
constinit PatchableCode own_madvise;

// The call for which this thread is inside a hook.
[[gnu::tls_model("initial-exec")]] constinit thread_local MappingCall* hooked_call = nullptr;

// glibc's munmap and madvise begin: [endbr64] mov $NUMBER, %eax; syscall.
bool IsPatched(const LibcFunction& function) {
  const auto* code = static_cast<const uint8_t*>(function.code.load(std::memory_order_relaxed));
  if (code == nullptr) return false;
  if (std::memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0) code += 4;
  const uint8_t plain[] = {0xb8, static_cast<uint8_t>(function.number), 0, 0, 0, 0x0f, 0x05};
  return std::memcmp(code, plain, sizeof plain) != 0;
}

bool LibcIsPatched() { return IsPatched(libc_functions[0]) || IsPatched(libc_functions[1]); }

void* FindHook(Caller caller, long number) {
  if (caller == Caller::kSyscall) return nullptr;
  void* patched = caller == Caller::kHeap && number == SYS_madvise ? own_madvise.IfPatched() : nullptr;
  if (patched == nullptr) patched = PatchedEntry(number);
  if (patched != nullptr) return patched;
  for (const LibcFunction& function : libc_functions) {
    if (function.number == number && (function.replaced || LibcIsPatched())) return function.code;
  }
  return nullptr;
}

}  // namespace

void WatchEntry(long number, void* entry) {
  for (LibcFunction& function : libc_functions) {
    if (function.number == number) function.entry.Watch(entry);
  }
}

void* PatchedEntry(long number) {
  for (const LibcFunction& function : libc_functions) {
    if (function.number == number) return function.entry.IfPatched();
  }
  return nullptr;
}

void FindLibcFunctions(NextFunction (*find)(const char* name), int (*own)(void*, size_t, int)) {
  for (LibcFunction& function : libc_functions) {
    const NextFunction next = find(function.name);
    function.code = next.code;
    function.replaced = next.replaced;
  }
  if (own != nullptr) own_madvise.Watch(reinterpret_cast<void*>(own));
}

bool MappingCallsAreHooked() {
  return LibcIsPatched() || own_madvise.IfPatched() != nullptr || PatchedEntry(SYS_munmap) != nullptr ||
         PatchedEntry(SYS_madvise) != nullptr;
}

void MappingCall::Announce(long number, const Arguments& a) {
  const auto pages = [&](size_t address, size_t size) {
    const auto start = static_cast<uint64_t>(a[address]);
    return ByteRange{start, RoundUpToPage(start + static_cast<uint64_t>(a[size]))};
  };
  AnnouncedCall call{};
  (number == SYS_madvise ? call.discarded : call.unmapped) = pages(0, 1);
  if (number == SYS_mremap && (a[3] & MREMAP_FIXED) != 0) call.target = pages(4, 2);
  if (AgentChannel* channel = this_process.link().channel()) channel->Announce(call);
}

long MappingCall::Make(Caller caller, long number, const Arguments& a) {
  MappingCall* outer = hooked_call;
  const bool passed_on = outer != nullptr && outer->number_ == number && outer->address_ == a[0];
  if (passed_on) outer->recorded_ = true;
  if (!passed_on) Announce(number, a);
  const auto hook = passed_on ? nullptr : reinterpret_cast<Function>(FindHook(caller, number));
  if (hook == nullptr) return RawSyscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);

  number_ = number;
  address_ = a[0];
  hooked_call = this;
  const int saved_errno = errno;
  this_process.Unlock();
  long result = hook(a[0], a[1], a[2], a[3], a[4], a[5]);
  const int error = std::exchange(errno, saved_errno);
  this_process.Lock();
  hooked_call = outer;
  if (number == SYS_munmap || number == SYS_madvise) result = static_cast<int>(result);
  return result == -1 ? -error : result;
}

}  // namespace farheap
