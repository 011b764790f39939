// A buffer registered with io_uring stays the same memory for the program and for the kernel,
// however much eviction goes on between operations.
#include "check.h"

#include "ring.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = MIB;
  int file = temp_file(0);
  u8 *p = cold_map(ws, 1), *buffer = p + ws / 2;
  struct ring ring = ring_open();
  ring_register(&ring, buffer, size);
  for (u64 seed = 2; seed < 6; seed += 2) {
    churn();
    make_cold(buffer, size, seed);
    CHECK_EQ(ring_transfer(&ring, IORING_OP_WRITE_FIXED, file, buffer, size), size);
    CHECK_EQ(pread(file, p, size, 0), size);
    VERIFY(p, size, seed);

    make_cold(p, size, seed + 1);
    CHECK_EQ(ring_transfer(&ring, IORING_OP_WRITE, file, p, size), size);
    CHECK_EQ(ring_transfer(&ring, IORING_OP_READ_FIXED, file, buffer, size), size);
    VERIFY(buffer, size, seed + 1);
  }
  ring_unregister(&ring);
  churn();
  VERIFY(buffer, size, 5);
  VERIFY_AT(p, size, ws / 2 - size, 1);
  return ok();
}
