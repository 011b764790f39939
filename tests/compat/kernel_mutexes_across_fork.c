// Mutexes that the kernel writes to keep working while another thread forks and their page is cold.
#include "check.h"

static pthread_mutex_t *inheriting, *robust;
static atomic_bool done;

static void* contend(void* arg) {
  while (!done) {
    CHECK_EQ(pthread_mutex_lock(inheriting), 0);
    sched_yield();
    CHECK_EQ(pthread_mutex_unlock(inheriting), 0);
  }
  return arg;
}

static void* die_holding(void* arg) {
  CHECK_EQ(pthread_mutex_lock(robust), 0);
  while (!done) usleep(1000);
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* cold = make_cold(heap(ws / 2 + MIB), ws / 2, 1);
  pthread_mutexattr_t attributes[2];
  for (int i = 0; i < 2; i++) pthread_mutexattr_init(&attributes[i]);
  pthread_mutexattr_setprotocol(&attributes[0], PTHREAD_PRIO_INHERIT);
  pthread_mutexattr_setrobust(&attributes[1], PTHREAD_MUTEX_ROBUST);
  if ((errno = pthread_mutex_init(inheriting = (void*)heap(PAGE), &attributes[0])) != 0)
    skip("no priority inheritance");
  // Without the preload, a small heap stays local.
  CHECK_EQ(pthread_mutex_init(robust = (void*)(cold + ws / 2 + MIB / 2), &attributes[1]), 0);
  pthread_t threads[] = {spawn(contend, 0), spawn(contend, 0), spawn(contend, 0), spawn(die_holding, 0)};
  for (int i = 0; i < 100; i++) {
    pid_t child = must_fork();
    if (child == 0) _exit(0);
    WAIT_OK(child);
  }
  churn_until_far(robust);
  done = true;
  for (int i = 0; i < 4; i++) join(threads[i]);
  CHECK_EQ(pthread_mutex_trylock(robust), EOWNERDEAD);
  VERIFY(cold, ws / 2, 1);
  return ok();
}
