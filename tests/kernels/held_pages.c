// held_pages CASE [ARG]...: reads for which the kernel holds the reader's pages while it waits.
#include "check.h"

#include <arpa/inet.h>
#include <linux/tls.h>
#include <netinet/tcp.h>

static void read_during_eviction(int fd) {
  size_t part = 16 * PAGE, len = 16 * part;
  u8* p = cold_map(len, 1);
  churn_start();
  for (size_t at = 0; at < len; at += part) read_all(fd, p + at, part);
  churn_stop();
  VERIFY(p, len, 7);
}

// Returns a connected socket, and whether it now receives through kernel TLS.
static bool receive_through_tls(int* fd) {
  struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void*)&at, sizeof at) == 0 && listen(listener, 1) == 0);
  CHECK_EQ(getsockname(listener, (void*)&at, &(socklen_t){sizeof at}), 0);
  *fd = socket(AF_INET, SOCK_STREAM, 0);
  CHECK_EQ(connect(*fd, (void*)&at, sizeof at), 0);
  struct tls12_crypto_info_aes_gcm_128 keys = {.info = {TLS_1_2_VERSION, TLS_CIPHER_AES_GCM_128}};
  if (setsockopt(*fd, SOL_TCP, TCP_ULP, "tls", 4) != 0) skip("kernel TLS");
  if (setsockopt(*fd, SOL_TLS, TLS_TX, &keys, sizeof keys) != 0) skip("AES-GCM");
  return setsockopt(*fd, SOL_TLS, TLS_RX, &keys, sizeof keys) == 0;
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  ws = 16 * MIB;
  int fd = -1;
  if (strcmp(argv[1], "read") == 0) {
    read_during_eviction(open(argv[2], O_RDONLY));
  } else if (strcmp(argv[1], "direct_is_refused") == 0) {
    CHECK(open(argv[2], O_RDONLY | O_DIRECT) == -1 && errno == EINVAL);
    CHECK(fcntl(open(argv[2], O_RDONLY), F_SETFL, O_DIRECT) == -1 && errno == EINVAL);
    CHECK(open(argv[2], O_WRONLY | O_DIRECT) >= 0);
  } else if (strcmp(argv[1], "tls_is_refused") == 0) {
    CHECK(!receive_through_tls(&fd) && errno == ENOPROTOOPT);
  } else if (strcmp(argv[1], "exec_with_tls") == 0) {
    CHECK(receive_through_tls(&fd));
    execvp(argv[2], argv + 2);
    FAIL("cannot run %s", argv[2]);
  }
  VERIFY(cold_heap(ws, 1), ws, 1);
  return ok();
}
