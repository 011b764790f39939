// own_names tc|mi: passes blocks both ways between libc's functions and those that the allocator names
// itself.
#include "check.h"

#include <dlfcn.h>

static void* find(const char* prefix, const char* name) {
  char whole[64];
  snprintf(whole, sizeof whole, "%s_%s", prefix, name);
  void* function = dlsym(RTLD_DEFAULT, whole);
  CHECK(function != NULL);
  return function;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  void* (*makes[])(size_t) = {malloc, find(argv[1], "malloc")};
  void* (*grows[])(void*, size_t) = {realloc, find(argv[1], "realloc")};
  size_t (*measures[])(void*) = {malloc_usable_size, find(argv[1], "malloc_size")};
  void (*frees[])(void*) = {free, find(argv[1], "free")};
  static u8* blocks[8000];
  for (size_t i = 0; i < 8000; i++) fill(blocks[i] = makes[i % 2](3000), 3000, i + 1);
  for (size_t i = 0; i < 8000; i++) {
    u8* p = reallocarray(grows[i / 2 % 2](blocks[i], 5000), 3, 3000);
    VERIFY(p, 3000, i + 1);
    size_t size = measures[i / 4 % 2](p);
    CHECK(size >= 9000 && size < 18000);
    frees[i / 8 % 2](p);
  }
  return ok();
}
