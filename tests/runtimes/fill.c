// Fills 48 MiB and checks it. With an argument, it first waits until some of that has been evicted.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORDS = 6 << 20 };

static long resident_pages(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%*d %ld", &pages) != 1) abort();
  fclose(file);
  return pages;
}

int main(int argc, char** argv) {
  volatile size_t* words = malloc(WORDS * sizeof *words);
  for (size_t i = 0; i < WORDS; i++) words[i] = i * 31 + 7;
  while (argc > 1 && resident_pages() > WORDS / 1024) usleep(10000);
  for (size_t i = 0; i < WORDS; i++) {
    if (words[i] != i * 31 + 7) return 1;
  }
  puts("ok");
}
