// Every aligned allocator honours its alignment, and its blocks can be paged, resized and freed.
#include "check.h"

static void* allocate(int kind, size_t align, size_t size) {
  void* p = NULL;
  if (kind == 0) CHECK_EQ(posix_memalign(&p, align, size), 0);
  if (kind == 1) p = aligned_alloc(align, size);
  if (kind == 2) p = memalign(align, size);
  if (kind == 3) p = valloc(size);
  CHECK(p != NULL);
  CHECK_EQ((uintptr_t)opaque(p) % (kind == 3 ? PAGE : align), 0);
  return p;
}

int main(int argc, char** argv) {
  setup(argc, argv);

  enum { KINDS = 4, ALIGNMENTS = 19 };

  u8* blocks[KINDS * ALIGNMENTS];
  for (int i = 0; i < KINDS * ALIGNMENTS; i++) {
    size_t align = (size_t)16 << i / KINDS;
    fill(blocks[i] = allocate(i % KINDS, align, align), align, i + 1);
  }
  churn();
  for (int i = 0; i < KINDS * ALIGNMENTS; i++) {
    size_t size = (size_t)16 << i / KINDS;
    u8* p = realloc(blocks[i], size + 5000);
    CHECK(p != NULL);
    VERIFY(p, size, i + 1);
    free(p);
  }
  CHECK_EQ(posix_memalign(&(void*){NULL}, 24, 100), EINVAL);
  return ok();
}
