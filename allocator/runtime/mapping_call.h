#pragma once

// Makes the system calls that take memory away. Libraries that cache RDMA registrations, such as libfabric,
// UCX and Open MPI, patch libc's functions to hear of those calls. So a patched function is called, not
// bypassed.

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "allocator/runtime/process.h"

namespace farheap {

using Arguments = std::array<long, 6>;

enum class Caller : uint8_t {
  kProgram,  // Through the preload's function of that name.
  kHeap,
  kSyscall,  // Through syscall(), which is also how a patch finishes its call.
};

struct NextFunction {
  void* code;
  bool replaced;  // It is another library's than libc.
};

// A function of the preload's that another library may patch.
class PatchableCode {
 public:
  static constexpr size_t kBytes = 16;

  void Watch(void* code) {
    std::memcpy(start_, code, kBytes);
    code_ = code;
  }
  // Null unless its first bytes have changed since.
  void* IfPatched() const {
    void* code = code_;
    return code != nullptr && std::memcmp(code, start_, kBytes) != 0 ? code : nullptr;
  }

 private:
  std::atomic<void*> code_ = nullptr;
  std::byte start_[kBytes]{};
};

// `entry` is what libc's symbol table now gives for the mapping call with this number.
void WatchEntry(long number, void* entry);
// That entry, if a library has patched it.
void* PatchedEntry(long number);

// Looks libc's functions up, and remembers what the preload's own madvise looks like.
void FindLibcFunctions(NextFunction (*find)(const char* name), int (*own_madvise)(void*, size_t, int));

// Whether some library has patched or replaced a mapping function.
bool MappingCallsAreHooked();

// Lives as long as one call and the recording of its outcome, and holds the process's lock for the recording.
class MappingCall {
 public:
  MappingCall() { this_process.BeginMappingCall(); }
  MappingCall(const MappingCall&) = delete;
  MappingCall& operator=(const MappingCall&) = delete;
  ~MappingCall() { this_process.EndMappingCall(); }

  // Returns what the system call does. A hook runs without the lock, since it may wait for a thread in
  // malloc.
  long Make(Caller caller, long number, const Arguments& arguments);
  // Tells the pager which events are this call's. Make does so itself.
  static void Announce(long number, const Arguments& arguments);
  // Whether a hook has passed the call to syscall(), which has then recorded the outcome.
  bool recorded() const { return recorded_; }

 private:
  ProcessLock lock_;
  long number_ = 0;
  long address_ = 0;
  bool recorded_ = false;
};

}  // namespace farheap
