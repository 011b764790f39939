// posix_spawn, system and popen run commands whose text and file actions lie in cold memory.
#include "check.h"

#include <spawn.h>

static char* cold_string(const char* text) {
  char* copy = strcpy((char*)heap(16 * PAGE), text);
  churn();
  return copy;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = cold_heap(ws, 1);
  int out[2];
  CHECK_EQ(pipe(out), 0);
  posix_spawn_file_actions_t actions;
  CHECK_EQ(posix_spawn_file_actions_init(&actions), 0);
  CHECK_EQ(posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO), 0);
  char *args[] = {cold_string("/bin/sh"), "-c", cold_string("echo spawned"), NULL}, line[32] = "";
  pid_t child;
  CHECK_EQ(posix_spawn(&child, args[0], &actions, NULL, args, environ), 0);
  WAIT_OK(child);
  CHECK_EQ(read(out[0], line, sizeof line), 8);
  CHECK(strcmp(line, "spawned\n") == 0);
  CHECK_EQ(posix_spawn(&child, "/no/such/program", NULL, NULL, args, environ), ENOENT);

  CHECK_EQ(system(cold_string("exit 7")), W_EXITCODE(7, 0));

  FILE* stream = popen(cold_string("echo piped | cat"), "r");
  CHECK(stream && fgets(line, sizeof line, stream) && strcmp(line, "piped\n") == 0);
  CHECK_EQ(pclose(stream), 0);
  VERIFY(p, ws, 1);
  return ok();
}
