// write, read and their vectored forms move whole cold buffers, and what the kernel stored into
// a clean page survives eviction.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2, split = size / 3 | 1;
  int file = temp_file(0);
  u8 *from = cold_heap(size, 1), *to = cold_heap(size, 2);
  CHECK_EQ(write(file, from, size), size);
  for (size_t off = 0; off < size; off += MIB) {
    if (off / MIB % 2) VERIFY_AT(to, off, MIB, 2);
    CHECK_EQ(pread(file, to + off, MIB, off), MIB);
  }
  churn();
  VERIFY(to, size, 1);

  make_cold(from, size, 3);
  CHECK_EQ(pwritev(file, (struct iovec[]){{from, split}, {from + split, size - split}}, 2, 0), size);
  CHECK_EQ(lseek(file, 0, SEEK_SET), 0);
  CHECK_EQ(readv(file, (struct iovec[]){{to, size - split}, {to + size - split, split}}, 2), size);
  VERIFY(to, size, 3);
  return ok();
}
