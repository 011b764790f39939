#include "allocator/heap/thread_state.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <new>

#include "allocator/runtime/sandbox.h"

[[gnu::tls_model("initial-exec")]] __thread void* farheap_thread_state = nullptr;

namespace farheap {
namespace {

struct StateSlot {
  ThreadState state;
  // A thread frees memory even after its last destructor, so only the kernel knows when its slot is free. The
  // thread holds this robust mutex for life, and the kernel marks it when the thread ends.
  pthread_mutex_t owner;
  StateSlot* older;
};

// Room for slots. There is no lock, since a fork could leave one held.
struct SlotArray {
  std::byte* room;
  size_t slots;
  std::atomic<size_t> taken = 0;
};

constexpr size_t kFirstSlots = 64;
// A small mapping could land in a hole that the program has just made, and means to fill again.
constexpr size_t kArrayBytes = 4 << 20;
// Searching further would slow the start of a thread among thousands.
constexpr int kSlotsToTry = 16;

alignas(StateSlot) std::byte first_room[kFirstSlots * sizeof(StateSlot)];
constinit SlotArray first_array{first_room, kFirstSlots};
constinit std::atomic<SlotArray*> current_array = &first_array;
constinit std::atomic<StateSlot*> newest = nullptr;
constinit std::atomic<StateSlot*> next_to_try = nullptr;

void* RoomForSlot() {
  while (true) {
    SlotArray* array = current_array;
    if (const size_t index = array->taken++; index < array->slots)
      return array->room + index * sizeof(StateSlot);
    const long address = RawSyscall(SYS_mmap, 0, kArrayBytes, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (SyscallFailed(address))
      StopProcess("farheap: cannot give a thread its heap: out of address space; raise 'ulimit -v'\n");
    auto* bytes = reinterpret_cast<std::byte*>(address);
    SlotArray* fresh = new (bytes) SlotArray{bytes + sizeof(StateSlot), kArrayBytes / sizeof(StateSlot) - 1};
    if (!current_array.compare_exchange_strong(array, fresh)) RawSyscall(SYS_munmap, address, kArrayBytes);
  }
}

StateSlot* TakeNewSlot() {
  StateSlot* slot = new (RoomForSlot()) StateSlot;
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&slot->owner, &robust);
  pthread_mutex_lock(&slot->owner);
  slot->older = newest;
  while (!newest.compare_exchange_weak(slot->older, slot)) {
  }
  return slot;
}

StateSlot* TakeUnusedSlot() {
  for (int i = 0; i < kSlotsToTry; ++i) {
    StateSlot* slot = next_to_try;
    if (slot == nullptr) slot = newest;
    if (slot == nullptr) break;
    next_to_try = slot->older;
    if (pthread_mutex_trylock(&slot->owner) != EOWNERDEAD) continue;
    if (farheap_je_lists_state(slot->state.jemalloc)) {
      pthread_mutex_unlock(&slot->owner);  // Not made consistent, it can never be taken again.
      continue;
    }
    pthread_mutex_consistent(&slot->owner);
    return slot;
  }
  return nullptr;
}

}  // namespace

extern "C" void* farheap_make_thread_state() {
  BeforeFirstUseOfHeap();
  StateSlot* slot = TakeUnusedSlot();
  if (slot == nullptr) slot = TakeNewSlot();
  farheap_je_reset_state(slot->state.jemalloc);
  slot->state.last_error.Clear();
  return farheap_thread_state = &slot->state;
}

ThreadState& ThisThreadState() {
  return *static_cast<ThreadState*>(farheap_thread_state != nullptr ? farheap_thread_state
                                                                    : farheap_make_thread_state());
}

}  // namespace farheap
