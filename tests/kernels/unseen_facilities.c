// unseen_facilities CASE [PATH]: starts to use a facility while its pages are leaving, by calls that the
// preload does not see. It is also linked statically.
#include "ring.h"

#include <arpa/inet.h>
#include <linux/tls.h>
#include <netinet/tcp.h>

enum { RECORD = 16384, RECORDS = 4000, PART = 16 * PAGE };

static void* send_records(void* fd) {
  static u8 record[RECORD];
  for (size_t i = 0; i < RECORDS; i++) {
    fill(record, RECORD, 100 + i);
    CHECK_EQ(send((int)(uintptr_t)fd, record, RECORD, 0), RECORD);
  }
  return NULL;
}

static void encrypt(int fd, int direction) {
  struct tls12_crypto_info_aes_gcm_128 keys = {.info = {TLS_1_2_VERSION, TLS_CIPHER_AES_GCM_128}};
  if (setsockopt(fd, SOL_TCP, TCP_ULP, "tls", 4) != 0) skip("kernel TLS");
  if (raw_call(SYS_setsockopt, fd, SOL_TLS, direction, (long)&keys, sizeof keys) != 0) skip("AES-GCM");
}

// The kernel holds the first pages of a record while it waits for the others to be fetched.
static void receive_through_tls(u8* p) {
  struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0), sender = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void*)&at, sizeof at) == 0 && listen(listener, 1) == 0);
  CHECK_EQ(getsockname(listener, (void*)&at, &(socklen_t){sizeof at}), 0);
  CHECK_EQ(connect(sender, (void*)&at, sizeof at), 0);
  int receiver = accept(listener, NULL, NULL);
  encrypt(sender, TLS_TX);
  encrypt(receiver, TLS_RX);
  pthread_t thread = spawn(send_records, sender);
  u64 state = 1;
  for (size_t i = 0; i < RECORDS; i++) {
    u8* to = p + rnd(&state, (ws - RECORD) / PAGE) * PAGE;
    read_all(receiver, to, RECORD);
    VERIFY(to, RECORD, 100 + i);
  }
  join(thread);
}

static void write_pattern(const char* path, size_t len) {
  u8* p = map(len);
  fill(p, len, 7);
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  CHECK_EQ(write(fd, p, len), len);
  CHECK(fsync(fd) == 0 && close(fd) == 0 && munmap(p, len) == 0);
}

static void read_directly(u8* p, const char* path, bool only_in_ring) {
  write_pattern(path, ws / 4);
  struct ring ring = only_in_ring ? ring_open() : (struct ring){0};
  int fd = (int)raw_call(SYS_open, (long)path, only_in_ring ? O_RDONLY : O_RDONLY | O_DIRECT, 0, 0, 0);
  CHECK(fd >= 0);
  if (only_in_ring) {
    CHECK_EQ(syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_FILES, &fd, 1), 0);
    read_all(fd, p, ws / 4);
    close(fd);
    churn();
  }
  churn_start();
  for (size_t at = 0; at < ws / 4 && !only_in_ring; at += PART) read_all(fd, p + at, PART);
  while (churn_rounds < 2) usleep(1000);
  churn_stop();
  VERIFY(p, ws / 4, 7);
}

static size_t soft_dirty_pages(const u8* p, size_t len) {
  int fd = (int)raw_call(SYS_open, (long)"/proc/self/pagemap", O_RDONLY, 0, 0, 0);
  size_t count = 0;
  for (size_t at = 0; at < len; at += PAGE) {
    u64 entry;
    CHECK_EQ(pread(fd, &entry, 8, (uintptr_t)(p + at) / PAGE * 8), 8);
    count += entry >> 55 & 1;
  }
  close(fd);
  return count;
}

static void track_writes(u8* p) {
  int fd = open("/proc/self/clear_refs", O_WRONLY);
  if (write(fd, "4", 1) != 1) skip("clear_refs");
  close(fd);
  fill(p, ws / 16, 2);
  if (soft_dirty_pages(p + ws / 16 - PAGE, PAGE) == 0) skip("soft-dirty bits");
  fill(p + ws / 2, ws / 2, 3);
  CHECK_EQ(soft_dirty_pages(p, ws / 16), ws / 16 / PAGE);
  VERIFY(p, ws / 16, 2);
}

static bool has_far_pages(u8* p, size_t len) {
  unsigned char present[len / PAGE];
  CHECK_EQ(mincore(p, len, present), 0);
  return memchr(present, 0, sizeof present) != NULL;
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  ws = 16 * MIB;
  u8* p = map(ws);
  fill(p, ws, 1);
  // A static program gets its agent a moment after it has grown.
  for (int i = 0; i < 600 && !has_far_pages(p, ws); i++) usleep(100000);
  VERIFY(p, ws, 1);
  if (strcmp(argv[1], "tls") == 0) {
    receive_through_tls(p);
    CHECK(has_far_pages(p, ws));
  } else if (strcmp(argv[1], "soft_dirty") == 0) {
    track_writes(p);
  } else if (strcmp(argv[1], "fuse") == 0) {
    if (raw_call(SYS_open, (long)"/dev/fuse", O_RDWR, 0, 0, 0) < 0) skip("/dev/fuse");
    VERIFY(p, ws, 1);
  } else {
    read_directly(p, argv[2], strcmp(argv[1], "ring") == 0);
  }
  return ok();
}
