// scenarios NAME: small programs for job_test.py. Each works on 32 MiB and prints "ok".
#include "ring.h"

#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static void say(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }

static void page(void) { VERIFY(cold_heap(ws, 1), ws, 1); }

// Says "ready" with most of its memory far, and checks it once its input ends.
static void hold(void) {
  u8* p = cold_heap(ws, 1);
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  VERIFY(p, ws, 1);
}

// The same in a child that has no agent.
static void hold_in_raw_child(void) {
  u8* p = cold_heap(ws, 1);
  pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  CHECK(child >= 0);
  if (child > 0) {
    int status = wait_status(child);
    // When the job is stopped, the child may go first. This process must then be stopped too.
    if (status == SIGKILL) pause();
    CHECK_EQ(status, 0);
    return;
  }
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  VERIFY(p, ws, 1);
}

// The child of a fork that libc never sees.
static void hold_in_unseen_child(void) {
  u8* p = cold_heap(ws, 1);
  long child = SYS_fork;
  __asm__ volatile("syscall" : "+a"(child) : : "rcx", "r11", "memory");
  CHECK(child >= 0);
  while (child > 0) pause();
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  VERIFY(p, ws, 1);
}

static void hold_in_vfork_child(void) {
  u8* p = cold_heap(ws, 1);
  if (vfork() != 0) return;
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  VERIFY(p, ws, 1);
  _exit(0);
}

static void read_often(void) {
  u8* p = heap(ws);
  fill(p, ws, 1);
  for (int pass = 0; pass < 6; pass++) VERIFY(p, ws, 1);
}

// Reads each page and then writes it, in no order that prefetch can follow.
static void update(u8* p, size_t bytes) {
  size_t pages = bytes / PAGE;
  for (size_t i = 0; i < pages; i++) {
    volatile u8* byte = p + i * 2654435761U % pages * PAGE;
    *byte = *byte;
  }
}

static u8* filled_map(size_t bytes) {
  u8* p = map(bytes);
  fill(p, bytes, 1);
  return p;
}

static void update_then_read(void) {
  u8* p = filled_map(ws);
  update(p, ws);
  for (int pass = 0; pass < 8; pass++) VERIFY(p, ws, 1);
}

// The child's habit of writing what it reads must not make it store the inherited table again.
static void read_snapshot(void) {
  u8* table = filled_map(ws);
  u8* work = filled_map(ws / 2);
  pid_t child = must_fork();
  if (child > 0) {
    WAIT_OK(child);
    return;
  }
  for (size_t at = 0; at < ws; at += ws / 8) {
    update(work, ws / 2);
    VERIFY_AT(table, at, ws / 8, 1);
  }
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  _exit(0);
}

static void hold_after_updates(void) {
  u8* table = filled_map(ws);
  for (int pass = 0; pass < 3; pass++) update(table, ws);
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  VERIFY(table, ws, 1);
}

// Reads and then changes each page, three times. The table ends up with seed 4.
static u8* rewritten_table(void) {
  u8* table = filled_map(ws);
  for (u64 seed = 1; seed < 4; seed++) {
    for (size_t at = 0; at < ws; at += PAGE) {
      VERIFY_AT(table, at, PAGE, seed);
      fill_at(table, at, PAGE, seed + 1);
    }
  }
  return table;
}

// Takes more of the servers' room after the table has been rewritten, and then only reads the table.
static void grow_then_read(void) {
  u8* table = rewritten_table();
  filled_map(ws);
  for (int pass = 0; pass < 16; pass++) VERIFY(table, ws, 4);
}

// The parent's habit of writing a table must not make it dirty in a child that only reads.
static void read_updated_snapshot(void) {
  u8* table = rewritten_table();
  filled_map(ws / 4);
  pid_t child = must_fork();
  if (child > 0) {
    WAIT_OK(child);
    return;
  }
  VERIFY(table, ws, 4);
  say("ready");
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  _exit(0);
}

// Pages that were only read can leave after they have been made unreadable.
static void hide_after_reading(void) {
  u8* table = filled_map(ws);
  update(table, ws);
  churn();
  for (size_t at = 0; at < ws; at += MIB) {
    VERIFY_AT(table, at, MIB, 1);
    CHECK_EQ(mprotect(table + at, MIB, PROT_NONE), 0);
  }
  CHECK_EQ(mprotect(table, ws, RW), 0);
  VERIFY(table, ws, 1);
}

static void read_untouched(void) {
  u8* p = map(4 * ws);
  for (int pass = 0; pass < 2; pass++) VERIFY_ZERO(p, 4 * ws);
}

static void refill_freed(void) {
  enum { BLOCK = 100000 };
  size_t count = ws / BLOCK;
  u8* blocks[count];
  for (int round = 0; round < 4; round++) {
    for (size_t i = 0; i < count; i++) fill(blocks[i] = heap(BLOCK), BLOCK, 1);
    for (size_t i = 0; i < count; i++) free(blocks[i]);
  }
}

static void* page_and_unmap(void* unused) {
  for (;;) CHECK_EQ(munmap(cold_map(MIB / 4, 2), MIB / 4), 0);
  return unused;
}

static void* discard_for_ever(void* p) {
  for (;;) CHECK_EQ(syscall(SYS_madvise, p, PAGE, MADV_DONTNEED), 0);
}

// A stop must not catch the agent holding a lock that an unfinished munmap needs.
static void stop_during_events(void) {
  pid_t child = must_fork();
  if (child == 0) {
    CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
    u8* p = cold_heap(ws / 2, 1);
    spawn(page_and_unmap, 0);
    spawn(discard_for_ever, (uintptr_t)map(PAGE));
    for (u64 seed = 1;; seed++) {
      VERIFY(p, ws / 2, seed);
      fill(p, ws / 2, seed + 1);
    }
  }
  for (int round = 0; round < 150; round++) {
    int status = 0;
    usleep(3000);
    CHECK_EQ(kill(child, SIGSTOP), 0);
    CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status));
    CHECK_EQ(kill(child, SIGCONT), 0);
  }
  CHECK_EQ(kill(child, SIGKILL), 0);
  CHECK_EQ(wait_status(child), SIGKILL);
  page();
}

static void asynchronous_direct_io(void) {
  enum { PARTS = 8 };
  size_t part = ws / 2 / PARTS;
  int file = temp_file(O_DIRECT);
  u8* to = cold_map(ws / 2, 9);
  CHECK_EQ(pwrite(file, cold_map(ws / 2, 1), ws / 2, 0), ws / 2);
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, PARTS, &context) != 0) skip("io_setup");
  struct iocb reads[PARTS];
  churn_start();
  for (size_t i = 0; i < PARTS; i++) {
    reads[i] = (struct iocb){.aio_fildes = file, .aio_buf = (uintptr_t)(to + i * part), .aio_nbytes = part};
    reads[i].aio_offset = (off_t)(i * part);
    CHECK_EQ(syscall(SYS_io_submit, context, 1, &(struct iocb*){&reads[i]}), 1);
  }
  struct io_event done[PARTS];
  CHECK_EQ(syscall(SYS_io_getevents, context, PARTS, PARTS, done, NULL), PARTS);
  churn_stop();
  VERIFY(to, ws / 2, 1);
}

static void pin_then_protect(void) {
  int file = temp_file(0);
  u8* p = cold_map(ws, 1);
  u8* buffer = map(MIB);
  CHECK_EQ(pwrite(file, p, MIB, 0), MIB);
  struct ring ring = ring_open();
  ring_register(&ring, buffer, MIB);
  CHECK_EQ(mprotect(buffer, MIB, PROT_READ), 0);
  VERIFY(p, ws, 1);
  churn();
  CHECK_EQ(ring_transfer(&ring, IORING_OP_READ_FIXED, file, buffer, MIB), MIB);
  VERIFY(buffer, MIB, 1);
}

static void page_in_child(void) {
  u8* p = cold_heap(ws, 1);
  pid_t child = must_fork();
  VERIFY(p, ws, 1);
  page();
  if (child == 0) _exit(0);
  WAIT_OK(child);
}

static void enter_namespaces(void) {
  u8* p = cold_heap(ws, 1);
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
    CHECK(errno != EINVAL);
    skip("user namespaces");
  }
  VERIFY(p, ws, 1);
  page_in_child();
}

// As Docker's default filter does, and without the device.
static void forbid_userfaultfd(unsigned flags) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 2, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 24),  // The second argument.
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0xaa00, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof code / sizeof *code, code};
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program), 0);
}

static void filter_then_page(void) {
  forbid_userfaultfd(0);
  page();
  forbid_userfaultfd(SECCOMP_FILTER_FLAG_TSYNC);
  page();
}

static void have_no_children(void) {
  page();
  CHECK_EQ(waitpid(-1, NULL, WNOHANG), -1);
}

static void open_pagemap(void) {
  page();
  CHECK(open("/proc/self/pagemap", O_RDONLY) == -1 && errno == EACCES);
  CHECK(openat(open("/proc/thread-self", O_RDONLY), "pagemap", O_RDONLY) == -1 && errno == EACCES);
  CHECK(syscall(SYS_open, "/proc/self/pagemap", O_RDONLY) == -1 && errno == EACCES);
  CHECK(fopen("/proc/self/pagemap", "r") == NULL && errno == EACCES);
  CHECK(freopen("/proc/self/pagemap", "r", stdin) == NULL && errno == EACCES);
}

static void open_fuse(void) {
  u8* p = cold_heap(ws, 1);
  CHECK(open("/dev/fuse", O_RDWR) >= 0);
  for (int pass = 0; pass < 3; pass++) VERIFY(p, ws, 1);
}

// Each waits a while, so that they are all alive at once, and then checks far pages.
static void many_workers(void) {
  u8* p = cold_heap(ws, 1);
  for (int i = 0; i < 40; i++) {
    if (must_fork() > 0) continue;
    sleep(2);
    VERIFY(p, MIB, 1);
    _exit(0);
  }
  while (wait(NULL) > 0) {
  }
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {
      {"page", page},
      {"hold", hold},
      {"hold_in_raw_child", hold_in_raw_child},
      {"hold_in_unseen_child", hold_in_unseen_child},
      {"hold_in_vfork_child", hold_in_vfork_child},
      {"read_often", read_often},
      {"update_then_read", update_then_read},
      {"read_snapshot", read_snapshot},
      {"hold_after_updates", hold_after_updates},
      {"grow_then_read", grow_then_read},
      {"read_updated_snapshot", read_updated_snapshot},
      {"hide_after_reading", hide_after_reading},
      {"read_untouched", read_untouched},
      {"refill_freed", refill_freed},
      {"stop_during_events", stop_during_events},
      {"asynchronous_direct_io", asynchronous_direct_io},
      {"pin_then_protect", pin_then_protect},
      {"page_in_child", page_in_child},
      {"enter_namespaces", enter_namespaces},
      {"filter_then_page", filter_then_page},
      {"have_no_children", have_no_children},
      {"open_pagemap", open_pagemap},
      {"open_fuse", open_fuse},
      {"many_workers", many_workers},
  };
  ws = 32 * MIB;
  if (argc > 2 && strcmp(argv[1], "filtered") == 0) {
    forbid_userfaultfd(0);
    execv(argv[2], argv + 2);
  }
  for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    scenarios[i].run();
    return ok();
  }
  FAIL("no such scenario");
}
