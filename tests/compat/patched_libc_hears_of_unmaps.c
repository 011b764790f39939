// A library that patches libc's munmap and madvise, as libfabric and Open MPI do, hears of all memory that
// goes.
#include "check.h"

#include <dlfcn.h>

static u8* volatile watched;
static volatile bool heard;

static long hear(long number, u8* p, size_t len, int advice) {
  if (p <= watched && watched < p + len) heard = true;
  return syscall(number, p, len, advice);
}

static int on_munmap(u8* p, size_t len) { return (int)hear(SYS_munmap, p, len, 0); }
static int on_madvise(u8* p, size_t len, int advice) { return (int)hear(SYS_madvise, p, len, advice); }

static void patch(const char* name, void* hook) {
  u8* code = dlsym(dlopen("libc.so.6", RTLD_NOW), name);
  u8 jump[] = {0x49, 0xbb, [10] = 0x41, 0xff, 0xe3};  // movabs $HOOK, %r11; jmp *%r11
  memcpy(jump + 2, &hook, sizeof hook);
  CHECK_EQ(mprotect((void*)((uintptr_t)code & -PAGE), 2 * PAGE, RW | PROT_EXEC), 0);
  memcpy(code, jump, sizeof jump);
}

static u8* watch(u8* p) {
  watched = p + PAGE;
  heard = false;
  return p;
}

static void* watch_own_stack(void* arg) {
  watch((u8*)__builtin_frame_address(0) - MIB);
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  patch("munmap", on_munmap);
  patch("madvise", on_madvise);
  u8* p = cold_map(ws, 1);
  CHECK_EQ(madvise(watch(p), ws / 2, MADV_DONTNEED), 0);
  CHECK(heard);
  VERIFY_ZERO(p, ws / 2);
  VERIFY_AT(p, ws / 2, ws / 2, 1);
  CHECK_EQ(munmap(watch(p), ws), 0);
  CHECK(heard);
  CHECK(munmap(p + 1, PAGE) == -1 && errno == EINVAL);
  free(watch(cold_heap(40 * MIB, 2)));
  CHECK(heard);
  p = watch(cold_heap(40 * MIB, 3));
  CHECK((p = realloc(p, 1024 * MIB)) != NULL);
  VERIFY(p, 40 * MIB, 3);
  // glibc moves the block with an mremap that no hook here sees.
  CHECK(heard || p + PAGE == watched || mallinfo2().hblks > 0);
  // libc itself gives back the stack of a thread that ends.
  join(spawn(watch_own_stack, 0));
  CHECK(heard);
  return ok();
}
