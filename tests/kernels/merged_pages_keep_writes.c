// Pages that KSM has merged while they were clean are then written, evicted and read again.
// With a second argument, merging is asked for as systemd does it, or with "raw" behind libc's back.
// Needs KSM running. On some kernels a merge drops userfaultfd's write protection.
#include "check.h"

#include <sys/prctl.h>

static long ksm(const char* name) {
  char path[80], text[32] = "";
  snprintf(path, sizeof path, "/sys/kernel/mm/ksm/%s", name);
  int fd = open(path, O_RDONLY);
  if (fd < 0 || read(fd, text, sizeof text - 1) < 0) skip("KSM");
  close(fd);
  return atol(text);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  if (ksm("run") != 1) skip("KSM is not running");
  size_t len = ws / 32;
  u8* p = map(len);
  for (size_t at = 0; at < len; at += PAGE) fill(p + at, PAGE, 1);
  churn();
  if (argc < 3)
    madvise(p, len, MADV_MERGEABLE);
  else if (strcmp(argv[2], "raw") == 0)
    CHECK_EQ(raw_call(SYS_madvise, (long)p, (long)len, MADV_MERGEABLE, 0, 0), 0);
  else if (prctl(67 /* PR_SET_MEMORY_MERGE */, 1, 0, 0, 0) != 0)
    skip("merging for a whole process");
  for (size_t at = 0; at < len; at += PAGE) VERIFY(p + at, PAGE, 1);
  long scans = ksm("full_scans");
  for (int i = 0; i < 100 && ksm("full_scans") < scans + 4; i++) usleep(50000);
  fill(p, len, 2);
  churn();
  VERIFY(p, len, 2);
  return ok();
}
