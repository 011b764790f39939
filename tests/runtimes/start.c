// start DIRECTORY FUNCTION: covers the directory, and then starts a shell by that function of libc's.
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 3 || mount("cover", argv[1], "tmpfs", 0, NULL) != 0) return 2;
  const char* how = argv[2];
  char* script = "echo \"$LD_PRELOAD\"";
  char* words[] = {"sh", "-c", script, NULL};
  pid_t child = 0;
  if (strcmp(how, "execve") == 0) execve("/bin/sh", words, environ);
  if (strcmp(how, "execveat") == 0) execveat(AT_FDCWD, "/bin/sh", words, environ, 0);
  if (strcmp(how, "fexecve") == 0) fexecve(open("/bin/sh", O_RDONLY), words, environ);
  if (strcmp(how, "execv") == 0) execv("/bin/sh", words);
  if (strcmp(how, "execvp") == 0) execvp("sh", words);
  if (strcmp(how, "execvpe") == 0) execvpe("sh", words, environ);
  if (strcmp(how, "execl") == 0) execl("/bin/sh", "sh", "-c", script, NULL);
  if (strcmp(how, "execlp") == 0) execlp("sh", "sh", "-c", script, NULL);
  if (strcmp(how, "execle") == 0) execle("/bin/sh", "sh", "-c", script, NULL, environ);
  if (strcmp(how, "posix_spawn") == 0) posix_spawn(&child, "/bin/sh", NULL, NULL, words, environ);
  if (strcmp(how, "posix_spawnp") == 0) posix_spawnp(&child, "sh", NULL, NULL, words, environ);
  return child > 0 && wait(NULL) == child ? 0 : 3;
}
