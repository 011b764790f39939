// A child of clone(CLONE_VM) shares its parent's thread-local variables. Both may map memory at once.
#include "check.h"

static int map_and_unmap(void* unused) {
  for (int i = 0; i < 3000; i++) CHECK_EQ(munmap(map(MIB), MIB), 0);
  return unused != NULL;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  static _Alignas(16) char stack[256 * 1024];
  u8* data = cold_heap(MIB, 1);
  const pid_t child = clone(map_and_unmap, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
  CHECK(child > 0);
  map_and_unmap(NULL);
  WAIT_OK(child);
  VERIFY(data, MIB, 1);
  return ok();
}
