// A one-entry io_uring driven through raw system calls.
#pragma once
#include "check.h"

#include <linux/io_uring.h>

struct ring {
  int fd;
  struct io_uring_params params;
  u8* queues;
  struct io_uring_sqe* sqe;
};

static inline struct ring ring_open(void) {
  struct ring ring = {0};
  ring.fd = syscall(SYS_io_uring_setup, 1, &ring.params);
  if (ring.fd < 0 || !(ring.params.features & IORING_FEAT_RW_CUR_POS)) skip("io_uring");
  ring.queues = mmap(NULL, PAGE, RW, MAP_SHARED, ring.fd, IORING_OFF_SQ_RING);
  ring.sqe = mmap(NULL, PAGE, RW, MAP_SHARED, ring.fd, IORING_OFF_SQES);
  CHECK(ring.queues != MAP_FAILED && ring.sqe != MAP_FAILED);
  return ring;
}

// Pins [p, p + len) as the ring's fixed buffer.
static inline void ring_register(struct ring* ring, void* p, size_t len) {
  struct iovec buffer = {p, len};
  long result = syscall(SYS_io_uring_register, ring->fd, IORING_REGISTER_BUFFERS, &buffer, 1);
  if (result != 0 && errno == ENOMEM) skip("RLIMIT_MEMLOCK is too low");
  CHECK_EQ(result, 0);
}

static inline void ring_unregister(struct ring* ring) {
  CHECK_EQ(syscall(SYS_io_uring_register, ring->fd, IORING_UNREGISTER_BUFFERS, NULL, 0), 0);
}

// Runs one read or write at the start of `fd` and returns its result.
static inline int ring_transfer(struct ring* ring, int opcode, int fd, void* p, size_t len) {
  atomic_uint* sq_tail = (atomic_uint*)(ring->queues + ring->params.sq_off.tail);
  atomic_uint* cq_head = (atomic_uint*)(ring->queues + ring->params.cq_off.head);
  struct io_uring_cqe* cqes = (struct io_uring_cqe*)(ring->queues + ring->params.cq_off.cqes);
  *ring->sqe = (struct io_uring_sqe){.opcode = opcode, .fd = fd, .addr = (u64)p, .len = len};
  ++*sq_tail;
  CHECK_EQ(syscall(SYS_io_uring_enter, ring->fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
  CHECK(*cq_head != *(atomic_uint*)(ring->queues + ring->params.cq_off.tail));
  int result = cqes[*cq_head % ring->params.cq_entries].res;
  ++*cq_head;
  return result;
}
