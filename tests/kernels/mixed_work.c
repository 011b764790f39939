// mixed_work MIB SECONDS BUDGET_MIB: threads rewrite and check pages, and now and then a child checks them
// all. The kernel's count of the process's memory must stay near the budget.
#include "check.h"

enum { THREADS = 2 };
static time_t end;
static long most_kib;

static long resident_kib(void) {
  char text[4096] = "";
  int fd = open("/proc/self/status", O_RDONLY);
  CHECK(read(fd, text, sizeof text - 1) > 0);
  close(fd);
  return atol(strstr(text, "RssAnon:") + strlen("RssAnon:"));
}

// Few patterns, so that KSM finds pages to merge. A page's ends are enough to tell them apart.
static void mark(u8* page, u8 seed) { fill(page, 64, seed), fill(page + PAGE - 64, 64, seed); }
static void check(u8* page, u8 seed) { VERIFY(page, 64, seed), VERIFY(page + PAGE - 64, 64, seed); }

static void* work(void* number) {
  size_t pages = ws / THREADS / PAGE;
  u8 *p = map(pages * PAGE), *seeds = map(pages);
  madvise(p, pages * PAGE, MADV_MERGEABLE);
  madvise(p, pages * PAGE, MADV_HUGEPAGE);
  for (size_t i = 0; i < pages; i++) mark(p + i * PAGE, seeds[i] = 1 + i % 3);
  u64 state = (uintptr_t)number;
  for (int round = 0; time(NULL) < end; round++) {
    size_t first = rnd(&state, pages), count = 1 + rnd(&state, 200);
    bool write = rnd(&state, 3) == 0;
    for (size_t i = first; i < pages && i < first + count; i++) {
      check(p + i * PAGE, seeds[i]);
      if (write) mark(p + i * PAGE, seeds[i] = (u8)rnd(&state, 4));
    }
    if (resident_kib() > most_kib) FAIL("%ld KiB are resident", resident_kib());
    if (round % 150 != 20) continue;
    pid_t child = must_fork();
    for (size_t i = 0; child == 0 && i < pages; i++) check(p + i * PAGE, seeds[i]);
    if (child == 0) _exit(0);
    WAIT_OK(child);
  }
  for (size_t i = 0; i < pages; i++) check(p + i * PAGE, seeds[i]);
  return number;
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  setup(argc, argv);
  end = time(NULL) + atoi(argv[2]);
  most_kib = (atol(argv[3]) + 3) * 1024;
  in_threads(THREADS, work);
  return ok();
}
