// Heap blocks that were thread stacks stay within the budget once they are freed and used for data.
#include "check.h"

enum { BLOCKS = 32 };

static void* nothing(void* arg) { return arg; }

static void use_as_stack(u8* block, size_t size) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK_EQ(pthread_attr_init(&attributes), 0);
  CHECK_EQ(pthread_attr_setstack(&attributes, block, size), 0);
  CHECK_EQ(pthread_create(&thread, &attributes, nothing, NULL), 0);
  join(thread);
  CHECK_EQ(pthread_attr_destroy(&attributes), 0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / BLOCKS, resident = 0;
  u8* blocks[BLOCKS];
  for (int i = 0; i < BLOCKS; i++) use_as_stack(blocks[i] = page_aligned_heap(size), size);
  for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
  for (int i = 0; i < BLOCKS; i++) fill(blocks[i] = page_aligned_heap(size), size, i + 1);
  churn();
  for (int i = 0; i < BLOCKS; i++) resident += resident_bytes(blocks[i], size);
  if (getenv("FARHEAP_JOB") && resident >= ws / 2) FAIL("%zu of %zu bytes are resident", resident, ws);
  for (int i = 0; i < BLOCKS; i++) VERIFY(blocks[i], size, i + 1);
  return ok();
}
