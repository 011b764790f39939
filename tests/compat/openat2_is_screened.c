// libc has openat2 from glibc 2.43. Where the name can be found, it opens and refuses what open does.
#include "check.h"

#include <dlfcn.h>
#include <linux/openat2.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  int (*open2)(int, const char*, const struct open_how*, size_t) = dlsym(RTLD_DEFAULT, "openat2");
  if (open2 == NULL) skip("openat2");
  u8* p = cold_map(ws / 2, 1);
  struct open_how how = {.flags = O_RDONLY};
  read_all(open2(AT_FDCWD, "/dev/zero", &how, sizeof how), p, PAGE);
  VERIFY_ZERO(p, PAGE);
  CHECK(open2(AT_FDCWD, "/dev/null/none", &how, sizeof how) == -1 && errno == ENOTDIR);
  bool refused = open("/proc/self/pagemap", O_RDONLY) < 0;
  CHECK_EQ(open2(AT_FDCWD, "/proc/self/pagemap", &how, sizeof how) < 0, refused);
  VERIFY_AT(p, PAGE, ws / 2 - PAGE, 1);
  return ok();
}
