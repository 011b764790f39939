// share MIB KIND [FILE]: has a child that then ends write to that much shared memory, maps it twice, says
// "ready" and waits. KIND is "anonymous", "memfd", "unmapped" for a memfd that is only open, "sysv" or
// "file".
#include "check.h"

#include <sys/shm.h>

int main(int argc, char** argv) {
  setup(argc, argv);
  const char kind = argv[2][0];
  const size_t size = 2 * ws;
  int file = -1;
  if (kind == 'm' || kind == 'u') file = memfd_create("heap", 0);
  if (kind == 'f') file = open(argv[3], O_RDWR | O_CREAT, 0600);
  if (file >= 0) CHECK_EQ(ftruncate(file, (off_t)size), 0);
  const int segment = kind == 's' ? shmget(IPC_PRIVATE, size, 0600) : -1;
  u8* memory = kind == 's' ? shmat(segment, NULL, 0)
                           : mmap(NULL, size, RW, MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
  CHECK(memory != MAP_FAILED);
  if (kind == 's') CHECK_EQ(shmctl(segment, IPC_RMID, NULL), 0);
  if (must_fork() == 0) fill(memory, ws, 1), _exit(0);
  wait(NULL);
  u8* again = mremap(memory, 0, size, MREMAP_MAYMOVE);
  CHECK(again != MAP_FAILED);
  VERIFY(again, ws / 4, 1);
  VERIFY(memory, ws / 4, 1);
  if (kind == 'u') CHECK_EQ(munmap(memory, size) + munmap(again, size), 0);
  if (kind != 'u') close(file);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  return (int)read(STDIN_FILENO, &(char){0}, 1);
}
