// A daemon with a heap of secrets. It is undumpable, and gives up root if it has that. It says "ready", and
// checks its heap for each line of input.
#include "check.h"

#include <grp.h>
#include <sys/prctl.h>

int main(void) {
  static const char kSecret[16] = "TOP SECRET WORD";
  const size_t size = 32 * MIB;
  CHECK_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
  u8* memory = heap(size);
  for (size_t at = 0; at < size; at += sizeof kSecret) memcpy(memory + at, kSecret, sizeof kSecret);
  if (geteuid() == 0) CHECK(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL; ok()) {
    for (size_t at = 0; at < size; at += sizeof kSecret)
      CHECK_EQ(memcmp(memory + at, kSecret, sizeof kSecret), 0);
  }
  return ok();
}
