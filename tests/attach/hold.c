// hold MIB [HOW]: fills a heap and says "ready". Each line of input has it check the heap and say "ok". A
// line "fork" first has a child do the same, which stays. HOW is "raw" for memory that libc never sees, or
// else names something that farheap must refuse.
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static u8* raw_map(size_t size) {
  register long flags __asm__("r10") = ANON, fd __asm__("r8") = -1, offset __asm__("r9") = 0;
  u8* memory;
  __asm__ volatile("syscall"
                   : "=a"(memory)
                   : "a"(SYS_mmap), "D"(0), "S"(size), "d"(RW), "r"(flags), "r"(fd), "r"(offset)
                   : "rcx", "r11", "memory");
  return memory;
}

static void kill_for(unsigned call) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}), 0);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  const char* how = argc > 2 ? argv[2] : "";
  if (strcmp(how, "filter") == 0) kill_for(SYS_socket);
  if (strcmp(how, "no_userfaultfd") == 0) kill_for(SYS_userfaultfd);
  if (strcmp(how, "pagemap") == 0) CHECK(open("/proc/self/pagemap", O_RDONLY) >= 0);
  if (strcmp(how, "mem") == 0) CHECK(open("/proc/self/mem", O_RDWR) >= 0);
  u8* memory = strcmp(how, "raw") == 0 ? raw_map(ws) : heap(ws);
  fill(memory, ws, 1);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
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
