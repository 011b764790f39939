// O_DIRECT transfers pin their pages: none may be dropped, or thought clean, while the device is
// still using it.
#include "check.h"

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2, chunk = size / 4;
  int file = temp_file(O_DIRECT);
  u8* from = make_cold(page_aligned_heap(size), size, 1);
  u8* to = make_cold(page_aligned_heap(size), size, 9);
  churn_start();
  for (u64 seed = 1; seed <= 2; seed++) {
    for (size_t off = 0; off < size; off += chunk) CHECK_EQ(pwrite(file, from + off, chunk, off), chunk);
    for (size_t off = 0; off < size; off += chunk) CHECK_EQ(pread(file, to + off, chunk, off), chunk);
    fill(from, size, seed + 1);
    VERIFY(to, size, seed);
  }
  churn_stop();
  return ok();
}
