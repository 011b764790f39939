// Built against an installed farheap: fills 32 MiB of the far heap and reads it back.
#include <farheap.h>
#include <stdio.h>

int main(void) {
  const size_t count = (32 << 20) / sizeof(size_t);
  size_t* words = far_malloc(count * sizeof *words);
  if (!words) {
    fprintf(stderr, "%s\n", far_last_error());
    return 1;
  }
  for (size_t i = 0; i < count; i++) words[i] = i * 2654435761U;
  for (size_t i = 0; i < count; i++) {
    if (((volatile size_t*)words)[i] != i * 2654435761U) return 2;
  }
  far_free(words);
  return 0;
}
