// Preloaded into a program that is too small to page. It fills a heap block, and each child of a fork checks
// one page of that block.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGES = 8192, WORDS_IN_A_PAGE = 4096 / sizeof(size_t) };

static volatile size_t* words;

static void check_one_page(void) {
  size_t first = (size_t)getpid() * 61 % PAGES * WORDS_IN_A_PAGE;
  for (size_t i = first; i < first + WORDS_IN_A_PAGE; i++) {
    if (words[i] == ~i) continue;
    // suites_test.py looks for " fail: ", as stress-ng writes it.
    dprintf(STDERR_FILENO, "ballast: fail: word %zu is wrong in a child\n", i);
    abort();
  }
}

__attribute__((constructor)) static void fill(void) {
  words = malloc(PAGES * WORDS_IN_A_PAGE * sizeof *words);
  if (words == NULL) abort();
  for (size_t i = 0; i < PAGES * WORDS_IN_A_PAGE; i++) words[i] = ~i;
  pthread_atfork(NULL, NULL, check_one_page);
}
