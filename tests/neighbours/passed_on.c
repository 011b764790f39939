// Checks that each call reaches later_preload.c, in a process that pages.
#include "check.h"

#include <dlfcn.h>

#define REPLACE(name) #name,
static const char* const names[] = {
#include "replaced_functions.h"
};

int main(void) {
  ws = 32 * MIB;
  u8* p = cold_heap(ws / 2, 1);
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    int (*call)(long, ...) = dlsym(RTLD_DEFAULT, names[i]);
    errno = 0;
    if (call(0x7e57000, 0L, 0L, 0L, 0L, 0L) != -1 || errno != EDOM) {
      // Only advice that may be for another process is passed on.
      if (call(0x7e57000, 0L, 0L, (long)MADV_COLD, 0L, 0L) != -1 || errno != EDOM)
        FAIL("%s was not passed on", names[i]);
    }
  }
  VERIFY(p, ws / 2, 1);
  return ok();
}
