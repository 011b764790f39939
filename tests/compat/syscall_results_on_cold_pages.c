// getrandom, uname and getcwd store their results into cold pages, and the results stay.
#include "check.h"

#include <sys/random.h>
#include <sys/utsname.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8 *p = cold_map(ws, 1), *copy = heap(size);
  struct utsname* name = (struct utsname*)(p + size + PAGE - 3);
  char* cwd = (char*)p + size + MIB - 1;
  CHECK_EQ(uname(name), 0);
  CHECK(getcwd(cwd, PAGE) == cwd);
  for (size_t off = 0; off < size; off += MIB) {
    CHECK_EQ(getrandom(p + off, MIB, 0), MIB);
    memcpy(copy + off, p + off, MIB);
  }
  churn();
  for (size_t off = 0; off < size; off += PAGE) {
    u64 first = *(u64*)(p + off);
    CHECK(first != 0 && first != word_at(1, off));
    CHECK(memcmp(p + off, copy + off, PAGE) == 0);
  }
  CHECK(strcmp(name->sysname, "Linux") == 0);
  CHECK_EQ(cwd[0], '/');
  return ok();
}
