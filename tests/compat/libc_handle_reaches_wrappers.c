// Calls that are looked up in libc's own handle, as Python's ctypes does, work as the program's other calls
// do.
#include "check.h"

#include <dlfcn.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  void* libc = dlopen("libc.so.6", RTLD_NOW);
  void* (*map_in_libc)(void*, size_t, int, int, int, off_t) = dlsym(libc, "mmap");
  int (*advise)(void*, size_t, int) = dlsym(libc, "madvise");
  // The loader binds a library that has RTLD_DEEPBIND by the same table.
  const char* names[] = {"mprotect", "open", "fcntl", "setsockopt", "syscall", "prctl", "fork"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    if (dlsym(libc, names[i]) != dlsym(RTLD_DEFAULT, names[i]))
      FAIL("libc's handle has another %s", names[i]);
  }

  u8* other = cold_map(ws / 2, 1);
  u8* secret = map_in_libc(NULL, 16 * PAGE, RW, ANON, -1, 0);
  CHECK(secret != MAP_FAILED);
  if (advise(secret, 16 * PAGE, MADV_WIPEONFORK) != 0) skip("MADV_WIPEONFORK");
  make_cold(secret, 16 * PAGE, 2);
  VERIFY(other, ws / 2, 1);
  pid_t child = must_fork();
  if (child == 0) {
    VERIFY_ZERO(secret, 16 * PAGE);
    _exit(0);
  }
  WAIT_OK(child);
  VERIFY(secret, 16 * PAGE, 2);
  return ok();
}
