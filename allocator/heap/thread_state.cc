#include "allocator/heap/thread_state.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <new>

#include "allocator/runtime/sandbox.h"

extern "C" {
// From the thread pointer to the thread's state, or zero before it has one. The stubs read it.
[[gnu::tls_model("initial-exec")]] constinit thread_local uintptr_t farheap_thread_state_distance = 0;

// What jemalloc's state starts as.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's names for the ends of a section.
[[gnu::visibility("hidden")]] extern const std::byte __start_farheap_thread_image[],
    __stop_farheap_thread_image[];
}

namespace farheap {
namespace {

struct Seat {
  ThreadState state;
  // A thread frees memory even after its last destructor, so only the kernel knows when its seat is free. The
  // thread holds this robust mutex for life, and the kernel marks it when the thread ends.
  pthread_mutex_t occupant;
  Seat* older;
};

// Room for seats. There is no lock, since a fork could leave one held.
struct Row {
  std::byte* room;
  size_t seats;
  std::atomic<size_t> taken = 0;
};

constexpr size_t kFirstSeats = 64;
// A small mapping could land in a hole that the program has just made, and means to fill again.
constexpr size_t kRowBytes = 4 << 20;
// Searching further would slow the start of a thread among thousands.
constexpr int kSeatsToTry = 16;

alignas(Seat) std::byte first_room[kFirstSeats * sizeof(Seat)];
constinit Row first_row{first_room, kFirstSeats};
constinit std::atomic<Row*> current_row = &first_row;
constinit std::atomic<Seat*> newest = nullptr;
constinit std::atomic<Seat*> next_to_try = nullptr;

void* RoomForSeat() {
  while (true) {
    Row* row = current_row;
    if (const size_t index = row->taken++; index < row->seats) return row->room + index * sizeof(Seat);
    const long address = RawSyscall(SYS_mmap, 0, kRowBytes, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (SyscallFailed(address))
      StopProcess("farheap: cannot give a thread its heap: out of address space; raise 'ulimit -v'\n");
    auto* bytes = reinterpret_cast<std::byte*>(address);
    Row* fresh = new (bytes) Row{bytes + sizeof(Seat), kRowBytes / sizeof(Seat) - 1};
    if (!current_row.compare_exchange_strong(row, fresh)) RawSyscall(SYS_munmap, address, kRowBytes);
  }
}

Seat* TakeNewSeat() {
  Seat* seat = new (RoomForSeat()) Seat;
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&seat->occupant, &robust);
  pthread_mutex_lock(&seat->occupant);
  seat->older = newest;
  while (!newest.compare_exchange_weak(seat->older, seat)) {
  }
  return seat;
}

// True of a thread that ended without running its destructors, as by the exit system call.
bool JemallocStillLists(const ThreadState& state) {
  const std::byte* phase = std::find(__start_farheap_thread_image, __stop_farheap_thread_image,
                                     std::byte{FARHEAP_PHASE_UNINITIALIZED});
  return state.jemalloc[phase - __start_farheap_thread_image] <= std::byte{FARHEAP_PHASE_LAST_LISTED};
}

Seat* TakeVacatedSeat() {
  for (int i = 0; i < kSeatsToTry; ++i) {
    Seat* seat = next_to_try;
    if (seat == nullptr) seat = newest;
    if (seat == nullptr) break;
    next_to_try = seat->older;
    if (pthread_mutex_trylock(&seat->occupant) != EOWNERDEAD) continue;
    if (JemallocStillLists(seat->state)) {
      pthread_mutex_unlock(&seat->occupant);  // Not made consistent, it can never be taken again.
      continue;
    }
    pthread_mutex_consistent(&seat->occupant);
    return seat;
  }
  return nullptr;
}

uintptr_t ThreadPointer() { return reinterpret_cast<uintptr_t>(__builtin_thread_pointer()); }

}  // namespace

extern "C" uintptr_t farheap_make_thread_state() {
  BeforeFirstUseOfHeap();
  Seat* seat = TakeVacatedSeat();
  if (seat == nullptr) seat = TakeNewSeat();
  std::copy(__start_farheap_thread_image, __stop_farheap_thread_image, seat->state.jemalloc);
  seat->state.last_error.Clear();
  return farheap_thread_state_distance = reinterpret_cast<uintptr_t>(&seat->state) - ThreadPointer();
}

ThreadState& ThisThreadState() {
  if (farheap_thread_state_distance == 0) farheap_make_thread_state();
  return *reinterpret_cast<ThreadState*>(ThreadPointer() + farheap_thread_state_distance);
}

}  // namespace farheap
