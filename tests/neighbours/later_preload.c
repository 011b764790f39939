// A preload that comes after farheap's. It answers the calls that passed_on.c makes with EDOM, and allocates
// in each function that it replaces, as such libraries do.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>

// libc's headers declare each function in its own way, and they are left out for that reason.
void* dlsym(void* library, const char* name);
#define RTLD_NEXT ((void*)-1)

// No real call has this argument.
#define MARK 0x7e57000

static void allocate(void) {
  void* volatile block = malloc(1 << 20);
  free(block);
}

#define REPLACE(name)                                                                          \
  long replace_##name(long a, long b, long c, long d, long e, long f, long g) asm(#name);      \
  long replace_##name(long a, long b, long c, long d, long e, long f, long g) {                \
    if (a != MARK) return ((long (*)(long, ...))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g); \
    allocate();                                                                                \
    errno = EDOM;                                                                              \
    return -1;                                                                                 \
  }

#include "replaced_functions.h"
