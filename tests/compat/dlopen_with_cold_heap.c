// Libraries load, run and unload while the loader's own heap records are cold, and a library
// mapped where anonymous memory used to be is not mistaken for it.
#include "check.h"

#include <dlfcn.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  for (int round = 0; round < 3; round++) {
    CHECK_EQ(munmap(cold_map(4 * MIB, 2), 4 * MIB), 0);
    void* library = dlopen("libm.so.6", RTLD_LAZY);
    if (!library) skip("no libm.so.6");
    churn();
    double (*power)(double, double) = dlsym(library, "pow");
    CHECK(power != NULL);
    CHECK(power(2, 10) == 1024);
    CHECK(dlsym(library, "no_such_symbol") == NULL);
    CHECK(strstr(dlerror(), "no_such_symbol") != NULL);
    CHECK_EQ(dlclose(library), 0);
  }
  VERIFY(p, ws, 1);
  return ok();
}
