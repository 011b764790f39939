// hold MIB [HOW]: fills a heap and says "ready". Each line of input has it check the heap and say "ok". A
// line "fork" first has a child do the same, which stays. HOW is "raw" for memory that libc never sees,
// "brief" for threads that come and go until the first line, or else names something that farheap must
// refuse.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>

static void kill_for(unsigned call) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}), 0);
}

static int input_has_come[2];

// Starts its successor and ends. One thread in 200 first waits long enough for the pager to stop it.
static void* run_briefly(void* number) {
  pthread_detach(pthread_self());
  if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, (uintptr_t)number % 200 == 0 ? 10 : 0) == 1)
    CHECK_EQ(write(input_has_come[1], "go", 2), 2);
  else
    spawn(run_briefly, (uintptr_t)number + 1);
  return NULL;
}

// The pager never stops a thread that waits with MSG_WAITALL, so it has to take one of the others.
static void wait_among_brief_threads(void) {
  char word[2];
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, input_has_come), 0);
  spawn(run_briefly, 1);
  CHECK_EQ(recv(input_has_come[0], word, 2, MSG_WAITALL), 2);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  const char* how = argc > 2 ? argv[2] : "";
  if (strcmp(how, "filter") == 0) kill_for(SYS_socket);
  if (strcmp(how, "no_userfaultfd") == 0) kill_for(SYS_userfaultfd);
  if (strcmp(how, "pagemap") == 0) CHECK(open("/proc/self/pagemap", O_RDONLY) >= 0);
  if (strcmp(how, "mem") == 0) CHECK(open("/proc/self/mem", O_RDWR) >= 0);
  u8* memory = strcmp(how, "raw") == 0 ? raw_map(NULL, ws) : heap(ws);
  fill(memory, ws, 1);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  if (strcmp(how, "brief") == 0) wait_among_brief_threads();
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL; ok()) {
    if (strcmp(line, "fork\n") == 0 && must_fork() == 0) {
      fill(memory, ws, 2);
      ok();
      while (true) VERIFY(memory, ws, 2), usleep(200000);
    }
    VERIFY(memory, ws, 1);
  }
  return ok();
}
